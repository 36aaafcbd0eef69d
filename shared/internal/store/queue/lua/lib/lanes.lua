-- Whose turn it is. Each priority of a queue has a ring of the tenants that wait in it. A tenant
-- at its own limit is parked outside the rings, so a turn costs the same however many wait.
local Lanes = ...
local Admit = require('admit')
local Index = require('index')
local Queues = require('queues')
local Quotas = require('quotas')
local Takers = require('takers')

-- COMMON is the need of the jobs that go by the dispatcher. Any other need has side lanes, and rings of its own.
local COMMON = ''
local ONLY_COMMON = { { need = COMMON, room = math.huge } }
Lanes.COMMON = COMMON

function Lanes.ring(queue, priority, need) return PREFIX .. 'turns:' .. queue .. ':' .. int(priority) .. (need ~= COMMON and ':' .. need or '') end
function Lanes.parked(queue) return PREFIX .. 'parked:' .. queue end

-- index is the set that has a tenant's three lanes for a need.
function Lanes.index(queue, tenant, need)
  return need == COMMON and Index.of_tenant(queue, tenant) or PREFIX .. 'side:' .. queue .. ':' .. tenant .. ':' .. need
end

-- need_of is for a job in a lane.
function Lanes.need_of(job)
  if job.class ~= 'remote' and not job.aside then return COMMON end
  return job.class .. (job.group_size or '') .. ':' .. int(job.aside or 0) .. ':' .. job.kind
end

local function all_needs(queue)
  local needs = { COMMON }
  for need in pairs(Queues.load(queue).needs or {}) do
    append(needs, need)
  end
  return needs
end

-- open lists the needs that somebody would take a job of now, each with the room for them.
function Lanes.open(queue)
  if not queue.needs and namespace.dispatcher_live then return ONLY_COMMON end
  local open = { namespace.dispatcher_live and ONLY_COMMON[1] or nil }
  for need in pairs(queue.needs or {}) do
    local taker, room = Takers.find(need)
    if taker then append(open, { need = need, room = room }) end
  end
  return open
end

-- enter is told of a job that has joined its lane.
function Lanes.enter(job)
  call('ZADD', Lanes.ring(job.queue, job.priority, Lanes.need_of(job)), 'NX', int(next_seq()), job.tenant)
  if namespace.dispatcher_live then Admit.touch(job.queue) end
end

function Lanes.rejoin_turns(queue, tenant)
  for _, need in ipairs(all_needs(queue)) do
    for priority = 0, 2 do
      if Index.count(Lanes.index(queue, tenant, need), Index.bounds(priority)) > 0 then
        call('ZADD', Lanes.ring(queue, priority, need), 'NX', next_seq(), tenant)
      end
    end
  end
end

function Lanes.unpark(queue, tenant)
  if call('ZREM', Lanes.parked(queue), tenant) == 1 then Lanes.rejoin_turns(queue, tenant) end
end

-- unpark_freed lets back the tenants that were parked under a lower limit than today's.
function Lanes.unpark_freed(queue)
  local limit = Queues.limit(queue, 'tenant_concurrency')
  local freed = call('ZRANGEBYSCORE', Lanes.parked(queue.name), '-inf', limit and '(' .. int(limit) or '+inf', 'LIMIT', 0, 100)
  for _, tenant in ipairs(freed) do
    Lanes.unpark(queue.name, tenant)
  end
end

function Lanes.leave_turns(queue, tenant)
  for _, need in ipairs(all_needs(queue)) do
    for priority = 0, 2 do
      call('ZREM', Lanes.ring(queue, priority, need), tenant)
    end
  end
end

function Lanes.forget_tenant(queue, tenant)
  Lanes.leave_turns(queue, tenant)
  call('ZREM', Lanes.parked(queue), tenant)
  Quotas.forget(queue, tenant)
end
