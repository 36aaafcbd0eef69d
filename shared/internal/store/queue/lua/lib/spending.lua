-- What each tenant has spent and reserved in a UTC day and a month, beside its plan's budgets.
local Spending = ...
local Notify = require('notify')
local Plans = require('plans')
local Rankings = require('rankings')

local WARN_AT, floor = 80, math.floor
local loaded, unsaved = {}, {}

-- first_of_month counts in years that begin in March, so that a leap day comes last.
local function first_of_month(day)
  local of_era = (day + 719468) % 146097
  local year = floor((of_era - floor(of_era / 1460) + floor(of_era / 36524) - floor(of_era / 146096)) / 365)
  local of_year = of_era - (365 * year + floor(year / 4) - floor(year / 100))
  return day - (of_year - floor((153 * floor((5 * of_year + 2) / 153) + 2) / 5))
end

-- A period's `told` is the percentage of its budget that the last alert was for.
local function period(tenant, name, first, next_first)
  local key = PREFIX .. 'usage:' .. name .. ':' .. int(first) .. ':' .. tenant
  if not loaded[key] then
    local stored = call('HMGET', key, 'cost', 'reserved', 'told')
    loaded[key] = { key = key, name = name, tenant = tenant, first = first, ends = next_first * DAY }
    loaded[key].cost, loaded[key].reserved, loaded[key].told = tonumber(stored[1]) or 0, tonumber(stored[2]) or 0, tonumber(stored[3]) or 0
    loaded[key].stored_cost = loaded[key].cost
  end
  return loaded[key]
end

-- periods gives the totals of a day, by default this one, and of its month.
function Spending.periods(tenant, day)
  day = day or TODAY
  local first = first_of_month(day)
  return { period(tenant, 'daily', day, day + 1), period(tenant, 'monthly', first, first_of_month(first + 31)) }
end

function Spending.has_budget(tenant) return Plans.of(tenant).daily_budget or Plans.of(tenant).monthly_budget end

-- budgeted lists the present periods that have a budget.
local function budgeted(tenant)
  local found = {}
  for _, totals in ipairs(Spending.has_budget(tenant) and Spending.periods(tenant) or {}) do
    totals.budget = tonumber(Plans.of(tenant)[totals.name .. '_budget'] or '')
    if totals.budget then append(found, totals) end
  end
  return found
end

-- room gives what a tenant has left, how much of that is not reserved, and its smallest budget.
function Spending.room(tenant)
  local left, free, whole = math.huge, math.huge, math.huge
  for _, totals in ipairs(budgeted(tenant)) do
    local rest = totals.budget - totals.cost
    left, free, whole = math.min(left, rest), math.min(free, rest - totals.reserved), math.min(whole, totals.budget)
  end
  return left, free, whole
end

-- short_until gives when a tenant will next have an amount left, or false if it has now. It also says whether a budget is spent.
function Spending.short_until(tenant, amount)
  local ends, is_spent = false, false
  for _, totals in ipairs(budgeted(tenant)) do
    if totals.cost + amount > totals.budget then
      ends, is_spent = totals.ends, is_spent or totals.cost >= totals.budget or totals.told == 100
    end
  end
  return ends, is_spent
end

-- Since each call reserves its most, a budget's last cent is seldom used. It counts as spent when it is near its end and stops a job.
local function percent_reached(totals, wanted)
  if totals.cost * 100 < totals.budget * WARN_AT then return 0 end
  return (totals.cost >= totals.budget or totals.cost + wanted > totals.budget) and 100 or WARN_AT
end

-- review sends the alerts that are due. wanted is what a waiting job needs, or 0.
function Spending.review(tenant, wanted)
  for _, totals in ipairs(budgeted(tenant)) do
    for _, percent in ipairs({ WARN_AT, 100 }) do
      if totals.budget > 0 and percent > totals.told and percent <= percent_reached(totals, wanted) then
        totals.told, unsaved[totals.key] = percent, totals
        Notify.budget_reached(tenant, totals, percent)
      end
    end
  end
end

-- hear_of_plan lets a budget that has changed alert again, at the marks that it has yet to reach.
function Spending.hear_of_plan(tenant, before)
  for _, totals in ipairs(budgeted(tenant)) do
    if totals.told > 0 and totals.budget ~= tonumber(before[totals.name .. '_budget'] or '') then
      totals.told, unsaved[totals.key] = math.min(totals.told, percent_reached(totals, 0)), totals
    end
  end
  Spending.review(tenant, 0)
end

function Spending.add(tenant, day, cost, reserved)
  for _, totals in ipairs(Spending.periods(tenant, day)) do
    totals.cost, totals.reserved, unsaved[totals.key] = totals.cost + cost, math.max(totals.reserved + reserved, 0), totals
  end
  if cost > 0 then Spending.review(tenant, 0) end
end

-- KEPT_DAYS is for how long a period outlasts its end, as a call that was admitted in it may.
local KEPT_DAYS = 2

function Spending.erase(tenant)
  for day = TODAY - KEPT_DAYS, TODAY do
    for _, totals in ipairs(Spending.periods(tenant, day)) do
      unsaved[totals.key], totals.cost, totals.reserved, totals.told = totals, 0, 0, 0
    end
  end
end

function Spending.flush()
  for key, totals in pairs(unsaved) do
    if totals.cost + totals.reserved + totals.told == 0 then
      call('DEL', key)
    else
      call('HSET', key, 'cost', int(totals.cost), 'reserved', int(totals.reserved), 'told', int(totals.told))
      call('PEXPIRE', key, int(math.max(totals.ends - NOW, 0) + KEPT_DAYS * DAY))
    end
    if totals.name == 'monthly' and totals.cost ~= totals.stored_cost then Rankings.spent(totals.tenant, totals.cost, totals.first) end
    totals.stored_cost = totals.cost
  end
  unsaved = {}
end
