#!lua flags=allow-oom
-- Leases the item that BLMOVE popped and whatever else is ready, and puts the tickets into workers'
-- inboxes. Where no live worker has room, it launches a new one. A job that it cannot launch one for is set aside.
-- In: this call's id, the popped item or '', then of a new worker: its life in ms, I/O slots, CPU slots, bytes, kinds,
--   longest timeout, configuration's digest, and its process's name if all share one.
-- Out: the number of tickets, then id and class of each new worker to invoke.
local Commit = require('commit')
local Deliveries = require('deliveries')
local Faults = require('faults')
local Sidelanes = require('sidelanes')
local Slots = require('slots')
local Suspects = require('suspects')
local Takers = require('takers')
local Workers = require('workers')

local CALL, ITEM, LIFE, BYTES = ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[7])
local SLOTS = { io = tonumber(ARGV[5]), cpu = tonumber(ARGV[6]) }
local KINDS, LONGEST, DIGEST, PROCESS = ARGV[8], tonumber(ARGV[9]), ARGV[10], ARGV[11]
local reply, launched = { 0 }, 0

local function next_worker_id() return (PROCESS ~= '' and '+' or '') .. CALL .. '-' .. int(launched + 1) end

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

local chosen = {} -- The launched workers that get jobs from this call.

local function can_run(worker, needs)
  return worker.class == needs.class and worker.ends >= needs.live_until and Workers.has_room(worker) and Workers.runs(worker.kinds, needs.kind)
end

-- live_worker prefers the oldest that will do, so that the others fall idle and end.
local function live_worker(needs)
  for _, worker in ipairs(chosen) do
    if can_run(worker, needs) then return worker end
  end
  local set, passed = Workers.open(needs.class), 0
  while true do
    local id = call('ZRANGEBYSCORE', set, int(needs.live_until), '+inf', 'LIMIT', int(passed), '1')[1]
    if not id then return nil end
    local worker = Workers.load(id)
    if not worker or not Workers.has_room(worker) then
      call('ZREM', set, id)
    elseif can_run(worker, needs) then
      append(chosen, worker)
      return worker
    else
      passed = passed + 1
    end
  end
end

local function new_worker(class, slots)
  local worker = Workers.new({
    id = next_worker_id(),
    class = class,
    kinds = KINDS,
    credit = slots,
    given = 0,
    byte_credit = BYTES,
    given_bytes = 0,
    ends = NOW + LIFE,
    open_until = NOW + math.floor(LEASE / 3), -- It takes more jobs while it starts, but its invoke may have vanished.
  })
  note_launch(worker)
  append(chosen, worker)
  return worker
end

-- needs_of reads what follows a ticket's token. Most tickets of a call agree in that.
local known_needs, find, sub = {}, string.find, string.sub
local function needs_of(ticket)
  local first = find(ticket, ':', 1, true)
  local text = first and sub(ticket, (find(ticket, ':', first + 1, true) or first) + 1) or ''
  if known_needs[text] then return known_needs[text] end
  local size, group_size, timeout, misses, kind, bytes = string.match(text, '^(%a+)(%d*):(%d+):(%d+):([^:]*):(%d+)$')
  if not SLOTS[size] then return nil end
  known_needs[text] = {
    size = size,
    class = size .. group_size,
    group_size = tonumber(group_size),
    kind = kind,
    can_launch = timeout + 0 <= LONGEST and Workers.runs(KINDS, kind),
    live_until = Workers.needed_until(timeout),
    bytes = bytes + 0,
    -- Each lease that ran out unstarted doubles the next, up to past Lambda's event age.
    expires = NOW + LEASE * math.min(2 ^ misses, 6),
  }
  return known_needs[text]
end

local function worker_for_suspect(needs, ticket)
  if not needs.can_launch then return nil end
  if PROCESS == '' then
    return needs.group_size > 1 and live_worker(needs) or new_worker(needs.class, math.min(SLOTS[needs.size], needs.group_size))
  end
  if not Suspects.has_room(PROCESS, needs.group_size) then return nil end
  Suspects.add(PROCESS, ticket)
  return new_worker(needs.size .. '1', 1)
end

local any_stands = call('EXISTS', Workers.open('standing')) == 1
local function worker_for(needs, ticket)
  if needs.group_size then return worker_for_suspect(needs, ticket) end
  return any_stands and needs.can_launch and Takers.standing_by(needs.class, needs.kind, DIGEST)
    or live_worker(needs)
    or needs.can_launch and new_worker(needs.class, SLOTS[needs.size])
end

local unplaced = {}
for _, ticket in ipairs(tickets) do
  local needs = needs_of(ticket)
  local worker = needs and worker_for(needs, ticket)
  if worker then
    Deliveries.add(worker, ticket, needs.bytes, needs.expires)
  elseif needs then
    append(unplaced, ticket)
  end
end
Deliveries.flush()

if #unplaced > 0 then
  for i, id in ipairs(Slots.preload(unplaced, 1, 1)) do
    local job = Slots.holder(id, unplaced[i])
    if job then Faults.guard(id, Sidelanes.set_aside, job, LONGEST) end
  end
  Commit.all()
end
reply[1] = #tickets
return reply
