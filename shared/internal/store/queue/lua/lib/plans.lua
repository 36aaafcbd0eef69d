-- What a tenant may do. A plan is read when it is needed and never copied into a job, so a change holds for all that wait.
local Plans = ...
local Fields = require('fields')
local Rates = require('rates')

local PLAN = Fields.declare({
  daily_tokens = false, -- in place of the file's, where 0 is no quota
  daily_budget = false,
  monthly_budget = false,
  requests_per_minute = false,
  models = false, -- the names that it may ask for, each between newlines
  max_priority = false, -- as a job has it
  bucket = false, -- see rates.lua
})
local NONE, loaded, unsaved = setmetatable({}, PLAN), {}, {}
local PRIORITIES = { [0] = 'high', 'normal', 'low' }

function Plans.key(tenant) return PREFIX .. 'plan:' .. tenant end

function Plans.of(tenant)
  if not namespace.has_plans then return NONE end
  loaded[tenant] = loaded[tenant] or Fields.decode(call('GET', Plans.key(tenant)), PLAN) or NONE
  return loaded[tenant]
end

-- over gives the plan that holds for a job. Callbacks and loaders are Sluice's own.
local function over(job) return (job.queue == 'webhook' or job.queue == 'batch') and NONE or Plans.of(job.tenant) end

-- put takes a plan as JSON.
function Plans.put(tenant, text)
  local before, plan = Plans.of(tenant), Fields.decode(text, PLAN)
  plan.bucket = plan.requests_per_minute == before.requests_per_minute and before.bucket
  loaded[tenant], unsaved[tenant], namespace.has_plans = plan, plan, true
  call('HSET', KEYS[1], 'has_plans', '1')
end

-- model_refusal gives a refusal and its detail, or nothing.
function Plans.model_refusal(job)
  local models, model = job.tokens and over(job).models, job.model or ''
  if models and (string.find(model, '\n', 1, true) or not string.find(models, '\n' .. model .. '\n', 1, true)) then
    return 'model_not_allowed', 'the model "' .. model .. '" is not among those of the tenant\'s plan'
  end
end

-- lower_priority gives the highest that a job may have, if its own is above that.
function Plans.lower_priority(job)
  local highest = over(job).max_priority
  return highest and job.priority < highest and highest
end

-- priority_refusal is for a priority that the caller has just asked for. Any other is lowered.
function Plans.priority_refusal(job)
  local highest = (job.priority == 0 or job.chose_normal) and Plans.lower_priority(job)
  if highest then return 'priority_not_allowed', "the tenant's plan allows at most " .. PRIORITIES[highest] end
end

-- paced_until gives when the plan's rate lets a job go, or false if it does now.
function Plans.paced_until(job) return Rates.debt_ends(over(job).bucket, over(job).requests_per_minute) end

function Plans.count_requests(job, count)
  local plan = over(job)
  if not plan.requests_per_minute then return end
  plan.bucket, unsaved[job.tenant] = Rates.after(plan.bucket, plan.requests_per_minute, count), plan
end

function Plans.flush()
  for tenant, plan in pairs(unsaved) do
    local text = Fields.encode(plan)
    if next(plan) then
      call('SET', Plans.key(tenant), text)
    else
      call('DEL', Plans.key(tenant))
    end
  end
  unsaved = {}
end
