-- Admission: gives slots to the jobs in the lanes, as the limits allow.
local Admit = ...
local Batches = require('batches')
local Budgets = require('budgets')
local Endings = require('endings')
local Fallback = require('fallback')
local Faults = require('faults')
local Hours = require('hours')
local Lanes = require('lanes')
local Life = require('life')
local Plans = require('plans')
local Probes = require('probes')
local Queues = require('queues')
local Quotas = require('quotas')
local Rates = require('rates')
local Retry = require('retry')
local Slots = require('slots')
local Spans = require('spans')
local Takers = require('takers')
local Turns = require('turns')

local touched, is_touched = {}, {}
-- budget is how many more jobs this script may look at.
Admit.budget = 200
-- wake_at is when a rate, a cool-down or a closed time that held a job back ends.
Admit.wake_at = math.huge

-- touch has commit try a queue's admission.
function Admit.touch(name)
  if is_touched[name] then return end
  touched[#touched + 1], is_touched[name] = name, true
end

function Admit.is_throttled(queue, metered)
  local ends = queue.hours and Hours.closed_until(queue) or Queues.cooling_until(queue) or metered and Rates.in_debt(queue)
  if ends then Admit.wake_at = math.min(Admit.wake_at, ends) end
  return ends
end

-- plan_holds_back has a job end or wait if its tenant's plan says so, and says whether it did.
local function plan_holds_back(job)
  local code, message = Plans.model_refusal(job)
  local paced_until = Plans.paced_until(job)
  if code then
    Endings.finalize(job, 'failed', code, message)
  elseif Plans.lower_priority(job) then
    Retry.hold(job)
    Life.advance(job)
  elseif paced_until then
    Admit.wake_at = math.min(Admit.wake_at, paced_until)
    Quotas.set_aside(job.queue, job.tenant, paced_until)
  else
    return false
  end
  return true
end

-- offer gives a slot to a job whose turn it is, unless it must end or wait after all. It says which.
function Admit.offer(queue, job, need, metered)
  local taker = need ~= Lanes.COMMON and Takers.find(need)
  if taker == nil then
    Lanes.enter(job) -- The jobs before it have taken the room.
  elseif Life.deadline(job) <= NOW then
    Endings.miss_deadline(job)
  elseif job.tokens and Quotas.is_used_up(job.tenant) then
    Quotas.set_aside(queue.name, job.tenant, Quotas.RESETS_AT)
  elseif job.batch and Batches.stop_if_cancelled(job) or namespace.has_plans and plan_holds_back(job) then
    return false
  elseif not job.tokens or Budgets.reserve(job) then
    if namespace.has_plans then Plans.count_requests(job, 1) end
    if metered then
      Rates.spend(queue, 'requests_per_minute', 1)
      Rates.spend(queue, 'tokens_per_minute', job.tokens or 0)
    end
    Slots.give(job, taker)
    return true
  end
  return false
end

local function admit(queue)
  local free = Queues.free_slots(queue)
  if queue.circuits then free = free - Probes.send(queue, math.min(free, Slots.room())) end
  if free > 0 then Turns.take(queue, free) end
  if queue.circuits then Admit.budget = Admit.budget - Fallback.evacuate(queue, Admit.budget) end
end

-- run_next runs the admission of one touched queue. It gives false when none is left.
function Admit.run_next()
  local name = table.remove(touched, 1)
  if not name then return false end
  is_touched[name] = nil
  local queue = Queues.load(name)
  if (namespace.dispatcher_live or queue.needs) and not queue.paused and Admit.budget > 0 then Faults.guard(nil, admit, queue) end
  if queue.gates then Faults.guard(nil, Spans.watch_gates, queue) end
  return true
end
