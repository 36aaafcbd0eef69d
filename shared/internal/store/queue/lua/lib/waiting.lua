-- Why a queued job waits, as the API tells it.
local Waiting = ...
local Circuit = require('circuit')
local Hours = require('hours')
local Index = require('index')
local Lanes = require('lanes')
local Life = require('life')
local Pools = require('pools')
local Queues = require('queues')
local Quotas = require('quotas')
local Rates = require('rates')

local function dispatch() return namespace.dispatcher_live and 'dispatch' or 'no_dispatcher' end

-- in_lane gives the first reason why a job in a lane, or in a side lane, is not admitted, and when that ends.
function Waiting.in_lane(queue, tenant, at_the_side)
  if queue.paused then return 'paused' end
  local opens = queue.hours and Hours.closed_until(queue)
  if opens then return 'hours', opens end
  if Queues.free_slots(queue) <= 0 then return 'concurrency' end
  if Queues.is_metered(queue) then
    local ends, reason = Rates.in_debt(queue)
    if ends then return reason, ends end
  end
  if tenant and Queues.free_tenant_slots(queue, tenant) <= 0 then return 'tenant_limit' end
  local quota_ends = tenant and Quotas.aside_until(queue.name, tenant)
  if quota_ends then return 'tenant_limit', quota_ends end
  if Queues.cooling_until(queue) then return 'cool_down', queue.cool_until end
  local circuit = queue.circuits and Circuit.over(queue, tenant or next(queue.circuits))
  if circuit then return 'circuit_open', circuit.probe_at > NOW and circuit.probe_at end
  return at_the_side and 'no_worker' or dispatch()
end

-- of_job gives a queued job's reason, when that ends, and unless `uncounted` how many jobs are ahead of it.
function Waiting.of_job(job, uncounted)
  if job.stage == 'admitted' then return dispatch() end
  if job.overflows then return Waiting.in_lane(Queues.load(job.queue), job.tenant) end
  if job.stage == 'suspended' then return job.pool and Pools.reason(job) or job.hold, job.hold_until end
  local reason, ends, ahead
  local need = Lanes.need_of(job)
  if job.stage == 'held' then
    reason, ends = Life.held_by(job)
  elseif not uncounted then
    local lane = job.priority * Index.SECTION
    ahead = Index.count(Lanes.index(job.queue, job.tenant, need), { int(lane), '(' .. int(lane + job.seq) })
  end
  if not reason then
    reason, ends = Waiting.in_lane(Queues.load(job.queue), job.tenant, need ~= Lanes.COMMON)
  end
  return reason, ends, ahead
end
