-- The tenants by how much of their quota they have used today, and by what they have spent this month.
local Rankings = ...

local KEPT_DAYS = 2

local function put(key, tenant, score, last_day)
  if not score then return call('ZREM', key, tenant) end
  if call('ZADD', key, int(score), tenant) == 1 then call('PEXPIRE', key, int(math.max(last_day + KEPT_DAYS - TODAY, 1) * DAY)) end
end

-- quota_used ranks by millionths. A tenant with no quota, or no tokens, has no rank.
function Rankings.quota_used(tenant, tokens, quota, day)
  put(PREFIX .. 'usage:quota_used:' .. int(day), tenant, quota > 0 and tokens > 0 and tokens * 1e6 / quota, day)
end

-- spent takes the month by its first day.
function Rankings.spent(tenant, cost, month) put(PREFIX .. 'usage:spent:' .. int(month), tenant, cost > 0 and cost, month + 31) end
