#!lua flags=allow-oom
-- Leases the item that BLMOVE popped and whatever else is ready, and puts the
-- tickets into workers' inboxes. Where no live worker has room, it launches a new one.
-- In: this call's id, the popped item or '', then a new worker's life in ms, I/O slots, CPU slots and bytes,
--   and 1 if workers share a process, so that keeping suspects apart would protect nobody.
-- Out: the number of tickets, then id and class of each new worker to invoke.
local Workers = require('workers')

local CALL, ITEM, LIFE, BYTES = ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[7])
local SLOTS = { io = tonumber(ARGV[5]), cpu = tonumber(ARGV[6]) }
local reply, launched = { 0 }, 0

local function next_worker_id() return CALL .. '-' .. int(launched + 1) end

local function note_launch(worker)
  append(reply, worker.id, worker.class)
  launched = launched + 1
end

-- An earlier send of this call may have launched workers that nobody invoked.
while true do
  local worker = Workers.load(next_worker_id())
  if not worker then break end
  note_launch(worker)
end

local tickets = call('LPOP', PREFIX .. 'ready', '200') or {}
if ITEM ~= '' and call('LREM', PREFIX .. 'processing', '1', ITEM) == 1 then table.insert(tickets, 1, ITEM) end

-- A delivery is what one worker gets from this call.
local deliveries, has_delivery = {}, {}

local function deliver_to(worker)
  append(deliveries, { worker = worker, tickets = {}, leased_until = 0 })
  has_delivery[worker.id] = true
  return deliveries[#deliveries]
end

-- to_live_worker prefers the oldest that will do, so that the others fall idle and end.
local function to_live_worker(class, timeout)
  local needed = Workers.needed_until(timeout)
  for _, delivery in ipairs(deliveries) do
    local worker = delivery.worker
    if worker.class == class and worker.ends >= needed and Workers.has_room(worker) then return delivery end
  end
  while true do
    local id = call('ZRANGEBYSCORE', Workers.open(class), int(needed), '+inf', 'LIMIT', '0', '1')[1]
    if not id then return nil end
    local worker = not has_delivery[id] and Workers.load(id)
    if worker and Workers.has_room(worker) then return deliver_to(worker) end
    call('ZREM', Workers.open(class), id)
  end
end

local function to_new_worker(needs)
  local worker = Workers.new({
    id = next_worker_id(),
    class = needs.class,
    credit = needs.slots,
    given = 0,
    byte_credit = BYTES,
    given_bytes = 0,
    ends = NOW + LIFE,
    open_until = NOW + math.floor(LEASE / 3), -- It takes more jobs while it starts, but its invoke may have vanished.
  })
  note_launch(worker)
  return deliver_to(worker)
end

-- needs_of reads what follows a ticket's token. Most tickets of a call agree in that.
local known_needs, find, sub = {}, string.find, string.sub
local function needs_of(ticket)
  local first = find(ticket, ':', 1, true)
  local text = first and sub(ticket, (find(ticket, ':', first + 1, true) or first) + 1) or ''
  if known_needs[text] then return known_needs[text] end
  local class, group_size, timeout, misses, bytes = string.match(text, '^(%a+)(%d*):(%d+):(%d+):(%d+)$')
  if not SLOTS[class] then return nil end
  if ARGV[8] == '1' then group_size = '' end
  -- Each lease that ran out unstarted doubles the next, up to past Lambda's event age.
  local expires = NOW + LEASE * math.min(2 ^ misses, 6)
  known_needs[text] = {
    class = class .. group_size,
    slots = group_size == '' and SLOTS[class] or math.min(SLOTS[class], group_size + 0),
    alone = group_size == '1',
    timeout = timeout,
    bytes = bytes + 0,
    expires = expires,
    score = int(expires),
  }
  return known_needs[text]
end

local leases = {}
for i = 1, #tickets do
  local ticket = tickets[i]
  local needs = needs_of(ticket)
  if needs then
    local delivery = needs.delivery
    if not delivery or not Workers.has_room(delivery.worker) then
      delivery = not needs.alone and to_live_worker(needs.class, needs.timeout) or to_new_worker(needs)
      needs.delivery, delivery.leased_until = delivery, math.max(delivery.leased_until, needs.expires)
    end
    local worker = delivery.worker
    worker.given, worker.given_bytes = worker.given + 1, worker.given_bytes + needs.bytes
    append(leases, needs.score, ticket)
    append(delivery.tickets, ticket)
  end
end
-- Redis keeps a small sorted set as a flat list, which it searches from the start
-- for every member. Holding a long member, however briefly, makes it a skip list for good.
local long = #tickets > 8 and string.rep('-', 65)
if long then call('ZADD', PREFIX .. 'leases', '0', long) end
call_with('ZADD', PREFIX .. 'leases', leases)
if long then call('ZREM', PREFIX .. 'leases', long) end
for _, delivery in ipairs(deliveries) do
  Workers.save(delivery.worker, delivery.leased_until)
  Workers.send(delivery.worker.id, 'run', table.concat(delivery.tickets, ' '))
end
reply[1] = #tickets
return reply
