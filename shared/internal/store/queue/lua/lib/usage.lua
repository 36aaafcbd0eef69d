-- What calls used and cost, by day, tenant and model. Each attempt is settled once: by its worker if that
-- still owns the job, and otherwise through a bill, by whichever comes first of the worker and the sweep.
local Usage = ...
local Faults = require('faults')
local Fields = require('fields')
local Payers = require('payers')
local Prices = require('prices')
local Queues = require('queues')
local Quotas = require('quotas')
local Rankings = require('rankings')
local Rates = require('rates')
local Record = require('record')
local Reservations = require('reservations')
local Spending = require('spending')
local Stats = require('stats')

local KEPT = 91 * DAY
local BILLS, BILLS_DUE = PREFIX .. 'bills', PREFIX .. 'bills_due'
local unwritten, unwritten_tokens = {}, {}

local function by_tenant(day) return PREFIX .. 'usage:' .. int(day) end

function Usage.today(tenant) return (score_of(call('ZSCORE', by_tenant(TODAY), tenant)) or 0) + (unwritten_tokens[tenant] or 0) end

function Usage.heaviest(most) return call('ZREVRANGE', by_tenant(TODAY), 0, most - 1) end

-- bill_of has all that settling needs of a job, which may be gone by then.
local function bill_of(job)
  local reservation = job.money and job.money.reserved and Reservations.take(job) or nil
  return {
    tenant = job.tenant,
    queue = job.queue,
    tokens = job.tokens or 0,
    prompt = job.prompt or job.tokens or 0,
    reservation = reservation,
    payers = not reservation and Payers.of(job) or nil,
  }
end

local function charge(bill, usage, day, is_waste)
  local cost = Prices.cost(bill.queue, usage, bill.share)
  local amounts = cost and { cost = cost, wasted = is_waste and cost or 0 } or { unpriced = 1 }
  Payers.add(bill.payers or bill.reservation.payers, amounts)
  for name, amount in pairs(amounts) do
    Stats.count(bill.queue, name, amount)
  end
  if cost then Spending.add(bill.tenant, day, cost, 0) end
  append(unwritten, { tenant = bill.tenant, day = day, usage = usage, amounts = amounts })
  return cost
end

-- settle records what a call used, and corrects what admission reserved for it. No usage means that no work was done.
-- Providers count even that prompt against a rate, unless it was in a batch. It gives the call as a job or an attempt has it, or nothing.
local function settle(bill, report, is_waste)
  local usage, day, cost = report.usage, bill.reservation and bill.reservation.day or TODAY, nil
  local tokens = usage and usage.prompt + usage.completion or bill.prompt
  if not bill.share then Rates.spend(Queues.load(bill.queue), 'tokens_per_minute', tokens - bill.tokens) end
  if bill.reservation then Reservations.release(bill.reservation) end
  if usage then
    Stats.count(bill.queue, 'tokens', tokens)
    if day == TODAY then unwritten_tokens[bill.tenant] = (unwritten_tokens[bill.tenant] or 0) + tokens end
    cost = charge(bill, usage, day, is_waste)
  end
  local made = { cost = cost and int(cost) or nil, id = report.request_id, estimated = usage and usage.estimated }
  return next(made) and made
end

-- settle takes the details of finish.lua from the job's owner.
function Usage.settle(job, details) job.call = settle(bill_of(job), details, details.code) end

-- settle_answer is for a line that takes its answer from a provider's batch. It gives the call.
function Usage.settle_answer(bill, details) return settle(bill, details, false) end

-- bill is told of an attempt that ends without its worker, which has `patience` ms to say what the call used.
function Usage.bill(job, patience)
  if not job.tokens then return end
  local bill = bill_of(job)
  bill.model, bill.completion = Prices.model_of(job), call('XLEN', PREFIX .. 'events:' .. job.id) -- A delta is about one token.
  job.call = { bill = job.ticket }
  call('HSET', BILLS, job.ticket, cjson.encode(bill))
  call('ZADD', BILLS_DUE, int(NOW + patience), job.ticket)
end

local function take_bill(ticket)
  if call('ZREM', BILLS_DUE, ticket) == 0 then return false end
  local text = call('HGET', BILLS, ticket)
  call('HDEL', BILLS, ticket)
  return Fields.decode(text)
end

-- pay settles as waste the bill that one of a job's attempts knows by that name.
function Usage.pay(id, name, bill, report)
  local settled, job = settle(bill, report, true), Record.load(id)
  for _, attempt in ipairs(job and job.attempts or {}) do
    if attempt.call and attempt.call.bill == name then
      attempt.call, job.attempts = settled, job.attempts
      Record.save(job)
    end
  end
end

local function pay(ticket, bill, report) Usage.pay(string.match(ticket, '^[^:]*'), ticket, bill, report) end

-- settle_bill takes a stale worker's word.
function Usage.settle_bill(ticket, details)
  local bill = take_bill(ticket)
  if bill then pay(ticket, bill, details) end
end

function Usage.estimate_bill(ticket)
  local bill = take_bill(ticket)
  if bill then pay(ticket, bill, { usage = { model = bill.model, prompt = bill.prompt, completion = bill.completion, estimated = true } }) end
end

-- estimate_bills_of does not wait for a tenant's workers.
function Usage.estimate_bills_of(tenant)
  local bills = call('HGETALL', BILLS)
  for i = 1, #bills, 2 do
    if (Fields.decode(bills[i + 1]) or {}).tenant == tenant then Usage.estimate_bill(bills[i]) end
  end
end

-- erase spares today's total, which counts against a quota, unless that is to go too.
function Usage.erase(tenant, with_total)
  for day = TODAY - KEPT / DAY - 1, TODAY do
    call('DEL', by_tenant(day) .. ':' .. tenant)
    if day < TODAY or with_total then
      call('ZREM', by_tenant(day), tenant)
      Rankings.quota_used(tenant, 0, 0, day)
    end
  end
end

-- A field is a model's name behind one letter, which usage.go explains.
local function write(entry)
  local usage, amounts, ranking = entry.usage, entry.amounts, by_tenant(entry.day)
  local by_model = ranking .. ':' .. entry.tenant
  local counts = { r = 1, p = usage.prompt, c = usage.completion, e = usage.estimated and 1, h = usage.cached, t = usage.reasoning }
  counts.d, counts.w, counts.u = amounts.cost, amounts.wasted ~= 0 and amounts.wasted or nil, amounts.unpriced
  local tokens = score_of(call('ZINCRBY', ranking, int(usage.prompt + usage.completion), entry.tenant))
  call('PEXPIRE', ranking, KEPT)
  for letter, count in pairs(counts) do
    call('HINCRBY', by_model, letter .. usage.model, int(count))
  end
  call('PEXPIRE', by_model, KEPT)
  if Quotas.of(entry.tenant) > 0 then Rankings.quota_used(entry.tenant, tokens, Quotas.of(entry.tenant), entry.day) end
end

-- flush comes last, so that a script which fails and is sent again counts nothing twice.
function Usage.flush()
  for _, entry in ipairs(unwritten) do
    Faults.guard(nil, write, entry)
  end
  unwritten, unwritten_tokens = {}, {}
end
