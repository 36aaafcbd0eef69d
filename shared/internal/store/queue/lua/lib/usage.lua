-- Tokens used, by day, tenant and model.
local Usage = ...
local Queues = require('queues')
local Rates = require('rates')
local Stats = require('stats')

local TODAY, KEPT = math.floor(NOW / DAY), 91 * DAY
local BY_TENANT = PREFIX .. 'usage:' .. int(TODAY)

function Usage.over_quota(job) return (tonumber(call('ZSCORE', BY_TENANT, job.tenant)) or 0) >= job.quota end
function Usage.quota_resets() return (TODAY + 1) * DAY end

-- add records a call, and corrects the estimate that admission reserved for it.
function Usage.add(job, usage)
  local tokens, by_model = usage.prompt + usage.completion, BY_TENANT .. ':' .. job.tenant
  call('ZINCRBY', BY_TENANT, tokens, job.tenant)
  call('HINCRBY', by_model, 'r' .. usage.model, 1)
  call('HINCRBY', by_model, 'p' .. usage.model, usage.prompt)
  call('HINCRBY', by_model, 'c' .. usage.model, usage.completion)
  call('PEXPIRE', BY_TENANT, KEPT)
  call('PEXPIRE', by_model, KEPT)
  Stats.count(job.queue, 'tokens', tokens)
  Rates.spend(Queues.load(job.queue), 'tokens_per_minute', tokens - (job.tokens or 0))
end
