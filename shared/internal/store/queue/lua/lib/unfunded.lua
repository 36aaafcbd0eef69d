-- The jobs that wait for money, outside their lanes. Each waits for one account: a tenant, or a payer with a max_cost.
-- An account has them in line and by what they need, and is looked at whenever it may have more room.
local Unfunded = ...
local Due = require('due')
local Faults = require('faults')
local Index = require('index')
local Life = require('life')
local Payers = require('payers')
local Record = require('record')
local Retry = require('retry')
local Spending = require('spending')

local DUE, touched, budget = PREFIX .. 'unfunded', {}, 100

local function in_line(account) return DUE .. ':line:' .. account end
local function by_need(account) return DUE .. ':need:' .. account end
local function tenant_of(account) return string.match(account, '^tenant (.*)$') end

function Unfunded.of_tenant(tenant) return 'tenant ' .. tenant end

-- touch has commit wake those of an account's jobs that now fit.
function Unfunded.touch(account) touched[account] = true end
function Unfunded.out_of_budget() return budget <= 0 end

function Unfunded.touch_due(limit)
  for _, account in ipairs(Due.members('unfunded', limit)) do
    Unfunded.touch(account)
  end
end

function Unfunded.add(job, account, most)
  Retry.hold(job)
  job.unfunded, job.step_since, job.retime = account, nil, true
  call('ZADD', in_line(account), int(job.priority * Index.SECTION + job.seq), job.id)
  call('ZADD', by_need(account), int(most), job.id)
  call('ZADD', DUE, NOW_TEXT, account)
  if tenant_of(account) then Spending.review(job.tenant, most) end
end

local function forget(account, id)
  call('ZREM', in_line(account), id)
  call('ZREM', by_need(account), id)
end

function Unfunded.remove(job)
  forget(job.unfunded, job.id)
  if call('EXISTS', in_line(job.unfunded)) == 0 then call('ZREM', DUE, job.unfunded) end
  job.unfunded = nil
end

-- ends gives when a job's period turns, or false if calls in flight may yet leave it room.
function Unfunded.ends(job)
  local most = tenant_of(job.unfunded) and score_of(call('ZSCORE', by_need(job.unfunded), job.id))
  return most and (Spending.short_until(job.tenant, most))
end

-- some_jobs gives the first and the last in line of a tenant, or of the accounts that have longest to wait.
function Unfunded.some_jobs(tenant, accounts)
  local ids = {}
  for _, account in ipairs(tenant ~= '' and { Unfunded.of_tenant(tenant) } or call('ZREVRANGE', DUE, 0, accounts - 1)) do
    append(ids, call('ZRANGE', in_line(account), 0, 0)[1], call('ZRANGE', in_line(account), -1, -1)[1])
  end
  return ids
end

local function wake(account, id)
  budget = budget - 1
  forget(account, id)
  local job = Record.load(id)
  if not (job and job.unfunded == account) then return end
  job.unfunded, job.woke = nil, NOW
  Life.advance(job)
end

-- next_of gives the first in line and its need. If that one must wait for the period to turn, it gives the cheapest.
local function next_of(account, tenant, left)
  local id = call('ZRANGE', in_line(account), 0, 0)[1]
  local most = id and (score_of(call('ZSCORE', by_need(account), id)) or 0)
  if not (id and tenant and most > left) then return id, most end
  Spending.review(tenant, most)
  local cheapest = call('ZRANGE', by_need(account), 0, 0, 'WITHSCORES')
  return cheapest[1], score_of(cheapest[2])
end

local function review(account)
  if not call('ZSCORE', DUE, account) then return end
  local tenant = tenant_of(account)
  local left, free = (tenant and Spending.room or Payers.room)(tenant or account)
  left, free = left or math.huge, free or math.huge
  local id, most = next_of(account, tenant, left)
  -- One that a max_cost can never hold is woken to fail.
  while id and budget > 0 and (most <= free or not tenant and most > left) do
    Faults.guard(id, wake, account, id)
    free = most <= free and free - most or free
    id, most = next_of(account, tenant, left)
  end
  if not id then return call('ZREM', DUE, account) end
  call('ZADD', DUE, int(tenant and most > left and (TODAY + 1) * DAY or NOW), account)
end

-- review_next looks at one touched account. It gives false when none is left.
function Unfunded.review_next()
  local account = next(touched)
  if not account then return false end
  touched[account] = nil
  Faults.guard(nil, review, account)
  return true
end
