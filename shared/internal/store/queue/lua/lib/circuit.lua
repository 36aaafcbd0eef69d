-- What a provider's answers do to its queue: cool-downs, and the circuits.
-- One tenant's requests can make a sound server fail, so a tenant's failures open a circuit over that
-- tenant alone. The circuit over all needs the failures of several, or one that no request can cause.
local Circuit = ...
local Admit = require('admit')
local Fallback = require('fallback')
local Fields = require('fields')
local Life = require('life')
local Queues = require('queues')
local Samples = require('samples')

local CIRCUIT = Fields.declare({
  cause = false, -- the code of the failure that opened it
  opened_seq = false, -- calls with a higher token began after that
  opened_at = false,
  wait = false, -- ms from a failed probe to the next
  probe_at = false, -- when any job may probe
  untried_at = false, -- when one that has not failed may, which is no later
  any_at = false, -- when a job was last chosen whether or not it had failed
  probes = false, -- by tenant, the id of the job that is probing
  sent = false, -- how many probes there have been
  sent_at = false, -- when the last one went
  quick = false, -- how many more jobs that have not failed may fail with no wait after them
  confirmed = false, -- a job that had not failed has failed as a probe, so the backlog moves on
})
-- No tenant is stored under this name.
local ALL, TENANTS_FOR_ALL = '*', 5
Circuit.ALL = ALL
Circuit.LONGEST_WAIT = 12
-- A circuit that opens soon after one closed is likely the jobs' doing. So it tries this many before it first waits.
local QUICK_PROBES = 50
-- Waits that keep doubling stop at these, in ms.
local LONGEST_GUESS, LONGEST_CROWDED = 60000, 300000

-- over gives the open circuit that holds a tenant's jobs, or false.
function Circuit.over(queue, tenant)
  local circuit = queue.circuits and (queue.circuits[ALL] or queue.circuits[tenant])
  return circuit and setmetatable(circuit, CIRCUIT) or false
end

local function is_probe(circuit, job) return circuit.probes and circuit.probes[job.tenant] == job.id end

-- bars says whether an admitted job must go back, since its queue closed meanwhile.
function Circuit.bars(queue, job)
  local circuit = Circuit.over(queue, job.tenant)
  return Queues.cooling_until(queue) or circuit and not is_probe(circuit, job)
end

-- release is told of each job that gives up its slot.
function Circuit.release(queue, job)
  local circuit = Circuit.over(queue, job.tenant)
  if not (circuit and is_probe(circuit, job)) then return end
  circuit.probes[job.tenant] = nil
  circuit.probes = next(circuit.probes) and circuit.probes
  Queues.save(queue)
end

function Circuit.hear_success(queue, job)
  local token, circuits = string.match(job.ticket, ':(%d+)') + 0, queue.circuits or {}
  for holder, circuit in pairs(circuits) do
    if token > circuit.opened_seq then
      circuits[holder], queue.closed_at = nil, NOW
      if queue.failing then queue.failing[holder] = nil end
    else
      -- A call that began before the circuit opened proves nothing about now, but is a reason to look.
      circuit.probe_at, circuit.untried_at, circuit.confirmed = NOW, NOW, nil
    end
  end
  if not next(circuits) then
    queue.circuits, queue.failures, queue.failing, queue.recovered_seq = nil, nil, nil, next_seq()
    queue.failing_since, queue.failing_with = nil, nil
  end
  Queues.save(queue)
end

local function open(queue, holder, cause)
  local wait = queue.circuit_wait
  if holder == ALL or not queue.circuits then queue.circuits = {} end
  queue.circuits[holder] =
    { cause = cause, opened_seq = namespace.seq, opened_at = NOW, wait = wait, probe_at = NOW + wait, untried_at = NOW, any_at = NOW, sent = 0 }
  if queue.closed_at and NOW < queue.closed_at + Circuit.LONGEST_WAIT * wait then queue.circuits[holder].quick = QUICK_PROBES end
  Admit.touch(queue.name)
end

local function confirm(circuit)
  circuit.untried_at, circuit.confirmed = circuit.probe_at, true
end

-- A job that had failed may be at fault itself, so it delays no job that has not, and moves none.
local function hear_failed_probe(queue, circuit, job, failure)
  if circuit.quick and not job.failed_seq and not failure.usage then
    circuit.quick = circuit.quick > 1 and circuit.quick - 1
    return
  end
  if job.failed_seq or circuit.untried_at > circuit.opened_at then
    circuit.wait = math.min(circuit.wait * 2, queue.circuit_wait * Circuit.LONGEST_WAIT)
  end
  circuit.probe_at = NOW + circuit.wait
  if not job.failed_seq then confirm(circuit) end
end

local function count_against_tenant(queue, tenant, cause)
  local failing, tenants = queue.failing or {}, 0
  for _ in pairs(failing) do
    tenants = tenants + 1
  end
  if failing[tenant] or tenants < TENANTS_FOR_ALL then
    tenants, failing[tenant] = tenants + (failing[tenant] and 0 or 1), (failing[tenant] or 0) + 1
  end
  queue.failing = failing
  if tenants >= TENANTS_FOR_ALL and queue.failures >= queue.circuit_failures then
    open(queue, ALL, cause)
  elseif (failing[tenant] or 0) >= queue.circuit_failures and not Circuit.over(queue, tenant) then
    open(queue, tenant, cause)
  end
end

-- cool_down waits longer each time that the last wait did not help. Calls that were refused together count once.
local function cool_down(queue, failure)
  if not Queues.cooling_until(queue) then
    queue.cool_downs = NOW < (queue.cool_until or 0) + LONGEST_GUESS and queue.cool_downs and queue.cool_downs + 1 or 1
  end
  local least = math.min((failure.least_wait or 0) * 2 ^ math.min((queue.cool_downs or 1) - 1, 20), LONGEST_GUESS)
  queue.cool_until = math.max(queue.cool_until or 0, NOW + math.max(failure.wait or 0, least))
end

-- hear_own takes a refusal after which the job waits by itself.
local function hear_own(queue, job, failure)
  if failure.trouble == 'crowded' then
    Queues.thin_out(queue)
    local earlier = (job.spent or 0) + (job.free_retries and job.free_retries.count or 0)
    failure.wait = math.max(failure.wait, math.min(failure.wait * 2 ^ math.min(earlier, 20), LONGEST_CROWDED))
  elseif Fallback.next_step(job) or NOW + failure.wait >= Life.deadline(job) then
    failure.trouble = 'unusable'
    return
  end
  failure.free = not failure.usage
end

-- hear_trouble says whether the failure may be all the provider's, so that the job should not pay for it.
local function hear_trouble(queue, job, failure)
  if failure.trouble == 'throttled' then
    cool_down(queue, failure)
    return true
  end
  local circuit, misconfigured = Circuit.over(queue, job.tenant), failure.trouble == 'misconfigured'
  -- A job that fails again after others have got through says nothing of the provider.
  local counts = not job.failed_seq or job.failed_seq > (queue.recovered_seq or 0)
  queue.failures = (queue.failures or 0) + (counts and 1 or 0)
  if counts or misconfigured then
    queue.failing_since, queue.failing_with = queue.failing_since or math.max(job.started + 0, Samples.done_at(queue.name)), failure.code
  end
  if circuit and is_probe(circuit, job) then hear_failed_probe(queue, circuit, job, failure) end
  if not Circuit.over(queue, ALL) then
    if misconfigured then
      open(queue, ALL, failure.code)
    elseif counts then
      count_against_tenant(queue, job.tenant, failure.code)
    end
  end
  if misconfigured then confirm(Circuit.over(queue, ALL)) end
  job.failed_seq = next_seq()
  return circuit or misconfigured or queue.failures > queue.circuit_failures
end

-- hear_failure also amends the failure. What the queue waits for costs the job nothing, unless the call may have been billed.
function Circuit.hear_failure(queue, job, failure)
  if failure.trouble == 'unusable' then return end
  if failure.trouble == 'put_off' or failure.trouble == 'crowded' then return hear_own(queue, job, failure) end
  if failure.trouble == 'swamped' then
    Queues.thin_out(queue)
    failure.trouble = 'throttled'
  end
  Queues.save(queue)
  if not hear_trouble(queue, job, failure) or failure.usage then return end
  failure.free = true
  if Circuit.over(queue, job.tenant) or failure.trouble == 'throttled' then failure.wait = 0 end
end
