-- Tokens used, by day, tenant and model. Each attempt is settled once: by its worker if that
-- still owns the job, and otherwise through a bill, by whichever comes first of the worker and the sweep.
local Usage = ...
local Faults = require('faults')
local Fields = require('fields')
local Queues = require('queues')
local Rates = require('rates')
local Stats = require('stats')

local BY_TENANT, KEPT = PREFIX .. 'usage:' .. int(math.floor(NOW / DAY)), 91 * DAY
local BILLS, BILLS_DUE = PREFIX .. 'bills', PREFIX .. 'bills_due'
local unwritten, unwritten_tokens = {}, {}

function Usage.today(tenant) return (tonumber(call('ZSCORE', BY_TENANT, tenant)) or 0) + (unwritten_tokens[tenant] or 0) end

-- settle records what a call used, and corrects the estimate that admission reserved for it. call_of is
-- its job or its bill. No usage means that no work was done. Providers count even that prompt against a rate.
function Usage.settle(call_of, usage)
  local reserved, tenant = call_of.tokens or 0, call_of.tenant
  local tokens = usage and usage.prompt + usage.completion or call_of.prompt or reserved
  Rates.spend(Queues.load(call_of.queue), 'tokens_per_minute', tokens - reserved)
  if not usage then return end
  Stats.count(call_of.queue, 'tokens', tokens)
  append(unwritten, tenant, usage)
  unwritten_tokens[tenant] = (unwritten_tokens[tenant] or 0) + tokens
end

-- bill is told of an attempt that ends without its worker, which has `patience` ms to say what the call used.
function Usage.bill(job, patience)
  if not job.tokens then return end
  local bill = {
    tenant = job.tenant,
    queue = job.queue,
    tokens = job.tokens,
    model = job.route and job.route[job.step].model or job.model or 'unknown',
    prompt = job.prompt or job.tokens,
    completion = call('XLEN', PREFIX .. 'events:' .. job.id), -- A delta is about one token.
  }
  call('HSET', BILLS, job.ticket, cjson.encode(bill))
  call('ZADD', BILLS_DUE, int(NOW + patience), job.ticket)
end

local function take_bill(ticket)
  if call('ZREM', BILLS_DUE, ticket) == 0 then return false end
  local text = call('HGET', BILLS, ticket)
  call('HDEL', BILLS, ticket)
  return Fields.decode(text)
end

-- settle_bill takes a stale worker's word.
function Usage.settle_bill(ticket, usage)
  local bill = take_bill(ticket)
  if bill then Usage.settle(bill, usage) end
end

function Usage.estimate_bill(ticket)
  local bill = take_bill(ticket)
  if bill then Usage.settle(bill, { model = bill.model, prompt = bill.prompt, completion = bill.completion, estimated = true }) end
end

local function write(tenant, usage)
  local by_model = BY_TENANT .. ':' .. tenant
  call('ZINCRBY', BY_TENANT, int(usage.prompt + usage.completion), tenant)
  call('PEXPIRE', BY_TENANT, KEPT)
  call('HINCRBY', by_model, 'r' .. usage.model, 1)
  call('HINCRBY', by_model, 'p' .. usage.model, usage.prompt)
  call('HINCRBY', by_model, 'c' .. usage.model, usage.completion)
  if usage.estimated then call('HINCRBY', by_model, 'e' .. usage.model, 1) end
  call('PEXPIRE', by_model, KEPT)
end

-- flush comes last, so that a script which fails and is sent again counts nothing twice.
function Usage.flush()
  for i = 1, #unwritten, 2 do
    Faults.guard(nil, write, unwritten[i], unwritten[i + 1])
  end
  unwritten, unwritten_tokens = {}, {}
end
