-- Where a job waits that no dispatcher can launch a worker for: a remote kind's from the start, and any other
-- once a dispatcher has set it aside. A side lane is a lane for the jobs with one need. It has its turns
-- only while a taker has room for that need, so its jobs hold no slot and hold up no other. A need is
--   CLASS:OVER:KIND   where CLASS is as in a ticket, and OVER is a time that their timeouts are known to exceed.
-- The indexes count these jobs as held.
local Sidelanes = ...
local Admit = require('admit')
local Backoffs = require('backoffs')
local Faults = require('faults')
local Index = require('index')
local Lanes = require('lanes')
local Life = require('life')
local Queues = require('queues')
local Record = require('record')
local Retry = require('retry')

local QUEUES = PREFIX .. 'side_queues'

-- queues names those that have side lanes. They come in another order each time, or a busy one could take every worker.
function Sidelanes.queues()
  local names, turned = call('SMEMBERS', QUEUES), {}
  for i = 1, #names do
    turned[i] = names[(i + NOW + namespace.seq) % #names + 1]
  end
  return turned
end

-- parse gives a need's class, its group size or nothing, the time and the kind.
function Sidelanes.parse(need)
  local class, group_size, over, kind = string.match(need, '^(%a+)(%d*):(%d+):(.*)$')
  return class, tonumber(group_size), over + 0, kind
end

local function count(queue, need, change)
  if change == 0 then return end
  if not queue.needs then call('SADD', QUEUES, queue.name) end
  local needs = queue.needs or {}
  needs[need] = (needs[need] or 0) + change
  if needs[need] <= 0 then
    needs[need] = nil
    call('UNLINK', Lanes.ring(queue.name, 0, need), Lanes.ring(queue.name, 1, need), Lanes.ring(queue.name, 2, need))
  end
  queue.needs = next(needs) and needs or nil
  if not queue.needs then call('SREM', QUEUES, queue.name) end
  Queues.save(queue)
end

function Sidelanes.enter(job)
  local need = Lanes.need_of(job)
  count(Queues.load(job.queue), need, call('ZADD', Lanes.index(job.queue, job.tenant, need), int(job.priority * Index.SECTION + job.seq), job.id))
  Backoffs.list(job)
  Lanes.enter(job)
  Admit.touch(job.queue)
end

-- forget takes an id out of a side lane, whether or not a job stands behind it.
function Sidelanes.forget(name, tenant, need, id)
  local removed = call('ZREM', Lanes.index(name, tenant, need), id)
  if removed == 1 then Backoffs.unlist(name, tenant, id) end
  count(Queues.load(name), need, -removed)
end

function Sidelanes.leave(job)
  Sidelanes.forget(job.queue, job.tenant, Lanes.need_of(job), job.id)
  job.aside = nil
end

-- set_aside takes back the slot of an admitted job. longest is the longest timeout that its dispatcher can launch a worker for.
function Sidelanes.set_aside(job, longest)
  job.aside = job.timeout + 0 > longest and longest or 0
  Retry.give_back(job)
end

local function bring_back(job)
  Life.move(job, 'held')
  Life.advance(job)
end

-- bring_back returns up to `most` jobs of a need to the common lanes, and gives how many it looked at.
function Sidelanes.bring_back(name, need, most)
  local seen = 0
  for priority = 0, 2 do
    local ring = Lanes.ring(name, priority, need)
    while seen < most do
      local tenant = call('ZRANGE', ring, 0, 0)[1]
      if not tenant then break end
      local id = Index.first(Lanes.index(name, tenant, need), Index.bounds(priority), 1)[1]
      local job = id and Record.load(id)
      if job and job.stage == 'in_lane' and Lanes.need_of(job) == need then Faults.guard(id, bring_back, job) end
      if id then
        Sidelanes.forget(name, tenant, need, id)
        call('ZADD', ring, 'XX', int(next_seq()), tenant)
      else
        call('ZREM', ring, tenant)
      end
      seen = seen + 1
    end
  end
  return seen
end
