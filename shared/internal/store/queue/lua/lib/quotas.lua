-- Tenants' tokens a day. A quota is read when it is needed, so a change holds for the jobs that wait. They stay
-- in their lanes meanwhile, and their tenant is set aside from the turns, as it is for its plan's rate.
local Quotas = ...
local Due = require('due')
local Lanes = require('lanes')
local Plans = require('plans')
local Queues = require('queues')
local Rankings = require('rankings')
local Usage = require('usage')

local EXCEPTIONS, ASIDE = PREFIX .. 'quotas', PREFIX .. 'over_quota'
-- When the file's quotas change, any lighter tenant keeps its rank until its next call.
local RANKED_AGAIN = 1000
Quotas.RESETS_AT = (TODAY + 1) * DAY
-- Everyone's quota or 0. It is stored only if some tenant has one.
local everyones, quotas = tonumber(call('HGET', KEYS[1], 'daily_tokens') or ''), {}

-- of gives 0 for a tenant that has none.
function Quotas.of(tenant)
  quotas[tenant] = quotas[tenant]
    or namespace.has_plans and Plans.of(tenant).daily_tokens
    or everyones and (tonumber(call('HGET', EXCEPTIONS, tenant)) or everyones)
    or 0
  return quotas[tenant]
end

function Quotas.is_used_up(tenant) return Quotas.of(tenant) > 0 and Usage.today(tenant) >= Quotas.of(tenant) end

function Quotas.set_aside(queue, tenant, ends)
  Lanes.leave_turns(queue, tenant)
  call('ZADD', ASIDE, int(ends), queue .. ' ' .. tenant)
end

-- aside_until gives false for a tenant that is not set aside.
function Quotas.aside_until(queue, tenant)
  return (everyones or namespace.has_plans) and score_of(call('ZSCORE', ASIDE, queue .. ' ' .. tenant)) or false
end

-- limit_reached says which limit is behind a tenant_limit: of several, the one that lasts longest.
function Quotas.limit_reached(queue, tenant)
  if Quotas.is_used_up(tenant) then return 'daily_tokens' end
  if not Quotas.aside_until(queue, tenant) then return 'tenant_concurrency' end
  return Plans.of(tenant).requests_per_minute and 'requests_per_minute' or 'daily_tokens'
end

-- longest_aside gives, by queue, some of the tenants that have longest to wait.
function Quotas.longest_aside(most)
  local by_queue = {}
  for _, member in ipairs(call('ZREVRANGE', ASIDE, 0, most - 1)) do
    local queue, tenant = string.match(member, '^(%S*) (.*)$')
    by_queue[queue] = by_queue[queue] or {}
    append(by_queue[queue], tenant)
  end
  return by_queue
end

function Quotas.forget(queue, tenant) call('ZREM', ASIDE, queue .. ' ' .. tenant) end

-- release gives some tenants their turns back, once the day or the quotas have changed.
function Quotas.release(limit)
  for _, member in ipairs(Due.members('over_quota', limit)) do
    call('ZREM', ASIDE, member)
    Lanes.rejoin_turns(string.match(member, '^(%S*) (.*)$'))
  end
end

local function rank(tenant) Rankings.quota_used(tenant, Usage.today(tenant), Quotas.of(tenant), TODAY) end

-- hear_of_plan has the next sweep give a tenant its turns back.
function Quotas.hear_of_plan(tenant)
  rank(tenant)
  for _, queue in ipairs(Queues.names()) do
    call('ZADD', ASIDE, 'XX', 0, queue .. ' ' .. tenant)
  end
end

-- configure takes the digest of the quotas, everyone's, and pairs of a tenant and its own as JSON.
function Quotas.configure(digest, default, exceptions)
  exceptions = cjson.decode(exceptions)
  call('HSET', KEYS[1], 'quotas', digest, 'daily_tokens', default)
  if default == '0' and #exceptions == 0 then call('HDEL', KEYS[1], 'daily_tokens') end
  call('UNLINK', EXCEPTIONS)
  call_with('HSET', EXCEPTIONS, exceptions)
  for _, member in ipairs(call('ZRANGE', ASIDE, 0, -1)) do
    call('ZADD', ASIDE, 0, member)
  end
  everyones, quotas = tonumber(default), {}
  for _, tenant in ipairs(Usage.heaviest(RANKED_AGAIN)) do
    rank(tenant)
  end
end
