-- A rate is a bucket that holds one second's worth and may go into debt. The next
-- job goes whenever it is out of debt, so a large job cannot be starved.
local Rates = ...
local Queues = require('queues')

local function level(queue, name, rate)
  local burst, bucket = rate / 60, queue.buckets and queue.buckets[name]
  if not bucket then return burst end
  return math.max(bucket.level, math.min(burst, bucket.level + math.max(0, NOW - bucket.at) * rate / 60000))
end

-- spend takes cost from a bucket. A negative cost gives back, and may fill the
-- bucket past its burst by that much, or overestimates would waste the limit.
function Rates.spend(queue, name, cost)
  local rate = Queues.limit(queue, name)
  if not rate or cost == 0 then return end
  local after = math.min(level(queue, name, rate) - cost, math.max(rate / 60, math.abs(cost)))
  queue.buckets = queue.buckets or {}
  queue.buckets[name] = { level = after, at = NOW }
  Queues.save(queue)
end

local function debt_ends(queue, name)
  local rate = Queues.limit(queue, name)
  local debt = rate and -level(queue, name, rate) or 0
  return debt > 0 and NOW + math.ceil(debt * 60000 / rate)
end

-- in_debt gives until when a rate holds the queue's jobs back and the reason to show for that, or false.
function Rates.in_debt(queue)
  local ends = debt_ends(queue, 'requests_per_minute')
  if ends then return ends, 'rate_limit' end
  return debt_ends(queue, 'tokens_per_minute'), 'token_limit'
end
