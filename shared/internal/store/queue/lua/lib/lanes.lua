-- Whose turn it is. Each priority of a queue has a ring of the tenants that wait in it. A tenant
-- at its own limit is parked outside the rings, so a turn costs the same however many wait.
local Lanes = ...
local Admit = require('admit')
local Index = require('index')
local Queues = require('queues')
local Quotas = require('quotas')

function Lanes.ring(queue, priority) return PREFIX .. 'turns:' .. queue .. ':' .. int(priority) end
function Lanes.parked(queue) return PREFIX .. 'parked:' .. queue end

-- enter is told of a job that has joined its lane.
function Lanes.enter(job)
  call('ZADD', Lanes.ring(job.queue, job.priority), 'NX', int(next_seq()), job.tenant)
  if namespace.dispatcher_live then Admit.touch(job.queue) end
end

function Lanes.rejoin_turns(queue, tenant)
  for priority = 0, 2 do
    if Index.count(Index.of_tenant(queue, tenant), Index.bounds(priority)) > 0 then
      call('ZADD', Lanes.ring(queue, priority), 'NX', next_seq(), tenant)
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
  for priority = 0, 2 do
    call('ZREM', Lanes.ring(queue, priority), tenant)
  end
end

function Lanes.forget_tenant(queue, tenant)
  Lanes.leave_turns(queue, tenant)
  call('ZREM', Lanes.parked(queue), tenant)
  Quotas.forget(queue, tenant)
end
