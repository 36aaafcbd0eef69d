-- Leases the item that BLMOVE popped and whatever else is ready, and puts the
-- tickets into workers' inboxes. Where no live worker has room, it books a new one.
-- In: this call's id, the popped item or '', a worker's life in ms, I/O slots, CPU slots.
-- Out: the number of tickets, then id and class of each new worker to invoke.
local CALL, ITEM, LIFE = ARGV[2], ARGV[3], tonumber(ARGV[4])
local SLOTS = { io = tonumber(ARGV[5]), cpu = tonumber(ARGV[6]) }
-- What a worker must have left beyond a job's timeout, to store the outcome.
local MARGIN = 15000
local reply, hired = { 0 }, 0

local function next_worker_id() return CALL .. '-' .. int(hired + 1) end

-- An earlier send of this call may have booked workers that nobody invoked.
while true do
  local worker = Workers.load(next_worker_id())
  if not worker then break end
  append(reply, worker.id, worker.class)
  hired = hired + 1
end

local tickets = call('LPOP', PREFIX .. 'ready', '200') or {}
if ITEM ~= '' and call('LREM', PREFIX .. 'processing', '1', ITEM) == 1 then table.insert(tickets, 1, ITEM) end

local chosen, served, by_id = {}, {}, {}

local function serve(worker)
  worker.tickets, worker.leased_until = {}, 0
  served[#served + 1], by_id[worker.id] = worker, worker
  return worker
end

-- live_worker prefers the oldest that will do, so that the others fall idle and end.
local function live_worker(class, timeout)
  local needed = NOW + timeout + MARGIN
  for _, worker in ipairs(served) do
    if worker.class == class and worker.ends >= needed and Workers.has_room(worker) then return worker end
  end
  while true do
    local id = call('ZRANGEBYSCORE', Workers.open(class), int(needed), '+inf', 'LIMIT', '0', '1')[1]
    if not id then return nil end
    local worker = not by_id[id] and Workers.load(id)
    if worker and Workers.has_room(worker) then return serve(worker) end
    call('ZREM', Workers.open(class), id)
  end
end

-- A new worker takes more jobs while it starts, but not for long: its invoke may have vanished.
local function hire(class)
  local worker = { id = next_worker_id(), class = class, credit = SLOTS[class] or 1, given = 0, ends = NOW + LIFE, open_until = NOW + floor(LEASE / 3) }
  append(reply, worker.id, class)
  hired = hired + 1
  return serve(worker)
end

local leases = {}
for _, ticket in ipairs(tickets) do
  local need, class, timeout, misses = string.match(ticket, '^[^|]*|%d*|((%a+)|(%d+))|(%d+)$')
  if need then
    local worker = chosen[need]
    if not worker or worker.given >= worker.credit then
      worker = SLOTS[class] and live_worker(class, timeout) or hire(class)
      chosen[need] = worker
    end
    -- Each lease that ran out unstarted doubles the next, up to past Lambda's event age.
    local expires = NOW + LEASE * (misses == '0' and 1 or min(2 ^ misses, 6))
    append(leases, int(expires), ticket)
    append(worker.tickets, ticket)
    worker.given, worker.leased_until = worker.given + 1, max(worker.leased_until, expires)
  end
end
-- Redis keeps a small sorted set as a flat list, which it searches from the start
-- for every member. Holding a long member, however briefly, makes it a skip list for good.
local long = #tickets > 8 and string.rep('-', 65)
if long then call('ZADD', PREFIX .. 'leases', '0', long) end
call_with('ZADD', PREFIX .. 'leases', leases)
if long then call('ZREM', PREFIX .. 'leases', long) end
for _, worker in ipairs(served) do
  Workers.save(worker, worker.leased_until)
  Workers.send(worker.id, 'run', table.concat(worker.tickets, ' '))
end
reply[1] = #tickets
return reply
