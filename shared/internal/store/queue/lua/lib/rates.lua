-- A rate is a bucket that holds one second's worth and may go into debt. The next
-- job goes whenever it is out of debt, so a large job cannot be starved.
local Rates = ...
local Queues = require('queues')

local function level(bucket, rate)
  local burst = rate / 60
  if not bucket then return burst end
  return math.max(bucket.level, math.min(burst, bucket.level + math.max(0, NOW - bucket.at) * rate / 60000))
end

-- after gives a bucket with cost taken from it. A negative cost gives back, and may fill the
-- bucket past its burst by that much, or overestimates would waste the limit.
function Rates.after(bucket, rate, cost) return { level = math.min(level(bucket, rate) - cost, math.max(rate / 60, math.abs(cost))), at = NOW } end

function Rates.debt_ends(bucket, rate)
  local debt = rate and -level(bucket, rate) or 0
  return debt > 0 and NOW + math.ceil(debt * 60000 / rate)
end

function Rates.spend(queue, name, cost)
  local rate = Queues.limit(queue, name)
  if not rate or cost == 0 then return end
  queue.buckets = queue.buckets or {}
  queue.buckets[name] = Rates.after(queue.buckets[name], rate, cost)
  Queues.save(queue)
end

local function debt_ends(queue, name) return Rates.debt_ends(queue.buckets and queue.buckets[name], Queues.limit(queue, name)) end

-- in_debt gives until when a rate holds the queue's jobs back and the reason to show for that, or false.
function Rates.in_debt(queue)
  local ends = debt_ends(queue, 'requests_per_minute')
  if ends then return ends, 'rate_limit' end
  return debt_ends(queue, 'tokens_per_minute'), 'token_limit'
end
