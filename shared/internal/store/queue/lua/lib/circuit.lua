-- What a provider's answers do to its queue: cool-downs and the circuit breaker.
local Circuit = ...
local Admit = require('admit')
local Fallback = require('fallback')
local Queues = require('queues')
local Record = require('record')

local LONGEST_WAIT = 12

local function open(queue, wait, cause)
  queue.probe_wait, queue.probe_at, queue.cause = wait, NOW + wait, cause
  Admit.touch(queue.name)
end

-- allows says whether an open circuit admits a job now, and whose it may not be. A
-- circuit that one tenant opened never makes another wait for the probe's time.
function Circuit.allows(queue)
  if queue.probe then return false end
  if queue.probe_at <= NOW then return true end
  return queue.suspect and true, queue.suspect
end

function Circuit.send_probe(queue, job)
  queue.probe = job.id
  Queues.save(queue)
end

-- bars says whether an admitted job must go back, since its queue closed meanwhile.
function Circuit.bars(queue, job) return Queues.cooling_until(queue) or queue.probe_at and queue.probe ~= job.id end

function Circuit.hear_success(queue, job)
  -- A call that began before the circuit opened proves nothing about now.
  if queue.probe_at and queue.probe ~= job.id then return end
  queue.failures, queue.suspect, queue.probe_at, queue.probe_wait, queue.cause = nil, nil, nil, nil, nil
  Queues.save(queue)
end

-- hear_failure also amends the failure: what the queue waits for costs the job nothing.
function Circuit.hear_failure(queue, job, failure)
  if failure.trouble == 'unusable' then return end
  Queues.save(queue)
  if failure.trouble == 'throttled' then
    queue.cool_until = math.max(queue.cool_until or 0, NOW + (failure.wait or 0))
    failure.free, failure.wait = true, 0
    return
  end

  local misconfigured = failure.trouble == 'misconfigured'
  local same_tenant = not queue.failures or queue.suspect == job.tenant
  queue.suspect = same_tenant and not misconfigured and job.tenant or nil
  queue.failures = (queue.failures or 0) + 1
  if queue.probe == job.id then
    open(queue, math.min(queue.probe_wait * 2, queue.circuit_wait * LONGEST_WAIT), failure.code)
    -- It sits out the next probe, in case the fault is its own.
    failure.free, failure.wait = true, queue.probe_wait + math.min(queue.circuit_wait, 1000)
  elseif queue.probe_at or misconfigured then
    if not queue.probe_at then open(queue, queue.circuit_wait, failure.code) end
    failure.free, failure.wait = true, 0
  elseif queue.failures >= queue.circuit_failures then
    open(queue, queue.circuit_wait, failure.code)
  end
end

-- evacuate moves up to limit waiting jobs on to their next provider, and gives how many.
function Circuit.evacuate(queue, limit)
  if limit <= 0 then return 0 end
  local key = Fallback.movable(queue.name)
  local ids = call('ZRANGE', key, 0, limit - 1)
  Record.preload(ids)
  for _, id in ipairs(ids) do
    local job = Record.load(id)
    if not (job and Fallback.is_waiting(job) and job.queue == queue.name and Fallback.move_on(job)) then call('ZREM', key, id) end
  end
  return #ids
end
