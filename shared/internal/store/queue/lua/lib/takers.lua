-- A taker is a worker that nobody launches, and whose room is limited: a standing worker, or a remote
-- worker's claim for as long as that waits. Admission gives it the jobs of the side lanes itself.
local Takers = ...
local Admit = require('admit')
local Deliveries = require('deliveries')
local Queues = require('queues')
local Sidelanes = require('sidelanes')
local Suspects = require('suspects')
local Workers = require('workers')

local MOST_SEEN = 200
-- FOREVER is how long a taker lives.
Takers.FOREVER = 3650 * DAY
local open_ids = {}

local function free_slots(worker) return worker.credit - worker.given end

-- choose gives the remote claim that has waited longest, or the standing worker with most room, of those that fit.
local function choose(class, kind, fits)
  local set, chosen = Workers.open(class == 'remote' and 'remote:' .. kind or 'standing'), nil
  open_ids[set] = open_ids[set] or call('ZRANGE', set, 0, MOST_SEEN - 1)
  for _, id in ipairs(open_ids[set]) do
    local worker = Workers.load(id)
    if not worker or worker.open_until <= NOW then
      call('ZREM', set, id)
    elseif worker.class == class and Workers.has_room(worker) and Workers.runs(worker.kinds, kind) and fits(worker) then
      if class == 'remote' then return worker end
      if not chosen or free_slots(worker) > free_slots(chosen) then chosen = worker end
    end
  end
  return chosen
end

-- find gives a taker for a need and how many such jobs it has room for, or nothing.
function Takers.find(need)
  local class, group_size, _, kind = Sidelanes.parse(need)
  local taker = choose(class, kind, function(worker) return not group_size or Suspects.has_room(worker.process, group_size) end)
  return taker, taker and (group_size and 1 or free_slots(taker))
end

function Takers.give(taker, job, bytes)
  if job.group_size then Suspects.add(taker.process, job.ticket) end
  Deliveries.add(taker, job.ticket, bytes, NOW + (taker.class == 'remote' and Workers.REMOTE_LEASE or LEASE))
end

-- queues_for names the queues whose side lanes have jobs for a taker.
local side_queues
local function queues_for(taker)
  side_queues = side_queues or Sidelanes.queues()
  local names = {}
  for _, name in ipairs(side_queues) do
    for need in pairs(Queues.load(name).needs or {}) do
      local class, _, _, kind = Sidelanes.parse(need)
      if class == taker.class and Workers.runs(taker.kinds, kind) then
        append(names, name)
        break
      end
    end
  end
  return names
end

-- call_up has commit fill a taker's room. It says whether any job waits for such a taker.
function Takers.call_up(taker)
  local names = queues_for(taker)
  for _, name in ipairs(names) do
    Admit.touch(name)
  end
  return #names > 0
end

-- standing_by gives a standing worker for a job that a dispatcher could launch one for: it is paid for already.
-- It must have that dispatcher's configuration, and keeps its room while jobs wait that have nobody else.
function Takers.standing_by(class, kind, digest)
  return choose(class, kind, function(worker) return worker.digest == digest and #queues_for(worker) == 0 end)
end
