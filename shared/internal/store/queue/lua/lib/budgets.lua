-- Whether an LLM job may spend: under its tenant's budgets, and the max_cost of each of its payers.
local Budgets = ...
local Batches = require('batches')
local Endings = require('endings')
local Fallback = require('fallback')
local Life = require('life')
local Payers = require('payers')
local Prices = require('prices')
local Record = require('record')
local Reservations = require('reservations')
local Spending = require('spending')
local Unfunded = require('unfunded')

local function dollars(amount) return '$' .. string.gsub(string.format('%.9f', amount / 1e9), '%.?0*$', '') end

local function is_limited(job)
  if job.max_cost or namespace.has_plans and Spending.has_budget(job.tenant) then return true end
  for _, id in ipairs((job.parent or job.batch) and Payers.of(job) or {}) do
    if Payers.room(id) then return true end
  end
  return false
end

local function explain(doubt, job, step)
  local model = 'the model "' .. Prices.model_of(job, step) .. '" of provider ' .. (step and step.queue or job.queue)
  if doubt == 'no_price' then return model .. ' has no price, so no budget or max_cost_usd can hold it: add one to the configuration' end
  return 'under a budget or max_cost_usd the answer needs a limit: set max_tokens or its like, or give ' .. model .. ' a max_output'
end

-- can_use says whether a job could ever be paid for at a step of its route.
function Budgets.can_use(job, step)
  if not (job.tokens and is_limited(job)) then return true end
  local most, doubt = Prices.most(job, step)
  return not doubt and most <= select(3, Spending.room(job.tenant))
end

-- first_call gives the most of the first step that has one. Or else it gives nothing, a refusal and its detail.
local function first_call(job)
  local steps = job.route or { false }
  for _, step in ipairs(steps) do
    local most, doubt = Prices.most(job, step)
    if not doubt then return most end
  end
  local _, doubt = Prices.most(job, steps[1])
  return nil, doubt, explain(doubt, job, steps[1])
end

-- refusal gives one and its detail for a job that is to begin, or nothing. Unless it is patient, a spent budget is one.
function Budgets.refusal(job, patient)
  if not (job.tokens and is_limited(job)) then return end
  local most, status, detail = first_call(job)
  if not most or most == 0 then return status, detail end
  local ends, is_spent = Spending.short_until(job.tenant, most)
  if is_spent then return not patient and 'budget' or nil, int(ends - NOW) end
  local _, _, whole = Spending.room(job.tenant)
  if most > whole then
    return 'over_budget', 'the request could cost ' .. dollars(most) .. ", which is more than the tenant's whole budget of " .. dollars(whole)
  end
end

-- pass_cap fails a job that would pass a payer's max_cost. The job at the top may make do without
-- the answer, but ends too if it asks for more that does not fit.
local function pass_cap(job, payers, position, most)
  local payer = Payers.load(payers[position])
  local message = 'the next call could cost ' .. dollars(most) .. ', and ' .. dollars(math.max(Payers.room(payer.id), 0))
  message = message .. ' is left of the max_cost_usd of ' .. payer.id .. ', which is ' .. dollars(payer.max_cost)
  local top = Batches.is_batch(payer.id) and Record.load(payers[position - 1]) or payer
  if top ~= job and not Life.FINAL[top.stage] then
    if top.refused_seq and job.seq + 0 > top.refused_seq then Endings.stop(top, 'failed', 'over_budget', message) end
    top.refused_seq = top.refused_seq or namespace.seq
    Record.save(top)
  end
  Endings.finalize(job, 'failed', 'over_budget', message)
end

-- lack gives the account that has no room for a call, if any. It says too whether the job has ended for that.
local function lack(job, payers, most)
  local waits_for = most > select(2, Spending.room(job.tenant)) and Unfunded.of_tenant(job.tenant)
  for position, id in ipairs(payers) do
    local left, free = Payers.room(id)
    if left and most > left then
      pass_cap(job, payers, position, most)
      return id, true
    end
    waits_for = waits_for or left and most > free and id
  end
  return waits_for, false
end

-- hold_back has a job end or wait unless all its limits have room, and says whether it did.
local function hold_back(job, payers, most)
  local account, has_ended = lack(job, payers, most)
  if account and not has_ended then Unfunded.add(job, account, most) end
  return account
end

-- most_in_batch gives what a line must reserve at a share of the price. Or else it gives nothing, and then
-- budget if the line must wait, live if only admission can see to it, or nothing if it has ended.
function Budgets.most_in_batch(job, share)
  local most, doubt = Prices.most(job, nil, share)
  if not is_limited(job) or most == 0 and not doubt then return most end
  if doubt or most > select(3, Spending.room(job.tenant)) then return nil, 'live' end
  local account, has_ended = lack(job, Payers.of(job), most)
  if account == Unfunded.of_tenant(job.tenant) then Spending.review(job.tenant, most) end
  return not account and most or nil, account and not has_ended and 'budget' or nil
end

-- reserve says whether a job whose turn it is may go. One that may not has ended, moved on, or waits outside its lane.
function Budgets.reserve(job)
  local limited = is_limited(job)
  if not (limited or namespace.has_prices) then return true end
  local most, doubt = Prices.most(job)
  if limited and doubt then
    if not Fallback.move_on(job) then Endings.finalize(job, 'failed', doubt, explain(doubt, job)) end
    return false
  end
  job.to_weigh = limited and job.refers
  if most == 0 then return true end
  local payers = Payers.of(job)
  if limited and hold_back(job, payers, most) then return false end
  Reservations.make(job, payers, most)
  return true
end
