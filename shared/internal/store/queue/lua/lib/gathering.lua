-- Fills a part from its pool. This is a line's admission to a provider's batch: its budgets, plan and quota
-- hold here, and a queue's pause and hours. The queue's rates and slots are for live calls alone.
local Gathering = ...
local Batches = require('batches')
local Budgets = require('budgets')
local Carried = require('carried')
local Faults = require('faults')
local Hours = require('hours')
local Parts = require('parts')
local Plans = require('plans')
local Pools = require('pools')
local Queues = require('queues')
local Quotas = require('quotas')
local Usage = require('usage')

-- OpenAI and Azure take 50,000 requests or texts to embed, and 200 MB. A third of that lets several files share a worker's disk.
local MOST_ITEMS, MOST_BYTES, LINE_OVERHEAD = 50000, 64 * 1024 * 1024, 200
-- A loader that adds no line for so long is waiting for room, which only these lines can make.
local QUIET, PER_CALL = 10000, 100
-- A cancel takes a provider up to ten minutes.
local MOST_NOTICE = 900000

-- notice is how long before its lines go live a part is cancelled, so that what it has answered is not paid for twice.
function Gathering.notice(pool) return math.min(MOST_NOTICE, math.floor(pool.wait / 5)) end

-- closed_for gives the reason why a queue starts nothing now, if there is one.
function Gathering.closed_for(pool)
  local queue = Queues.load(pool.queue)
  return queue.paused and 'paused' or queue.hours and Hours.closed_until(queue) and 'hours'
end

local function is_filling(pool)
  local batch = Batches.load(pool.batch)
  return batch and (batch.state == 'loading' or batch.chore) and NOW < pool.added + QUIET and call('ZCARD', Pools.lines(pool.id)) < MOST_ITEMS
end

local function has_room(part, pool, job, bytes)
  if part.lines == 0 then return true end
  return part.items + job.economy <= MOST_ITEMS
    and part.bytes + bytes <= MOST_BYTES
    and part.tokens + job.tokens <= (pool.most_tokens or math.huge)
    and math.abs(job.hold_until - part.live_at) <= pool.wait / 10
end

local function is_over_quota(tenant) return Quotas.of(tenant) > 0 and Usage.today(tenant) + Carried.tokens(tenant) >= Quotas.of(tenant) end

-- offer gives nothing if the line has left the pool, one way or another. Otherwise it gives full, or the line's reason to wait.
local function offer(part, pool, job)
  if Batches.stop_if_cancelled(job) then return end
  -- Admission tells a line that may not run why.
  if job.hold_until - Gathering.notice(pool) <= NOW or Plans.model_refusal(job) then return Pools.go_live(job) end
  local bytes = (job.bytes or call('STRLEN', PREFIX .. 'request:' .. job.id)) + #pool.model + LINE_OVERHEAD
  if not has_room(part, pool, job, bytes) then return 'full' end
  if is_over_quota(job.tenant) then return 'tenant_limit' end
  local most, obstacle = Budgets.most_in_batch(job, part.share)
  if obstacle == 'live' then return Pools.go_live(job) end
  if not most then return obstacle end
  part.lines, part.wanted, part.items = part.lines + 1, part.wanted + 1, part.items + job.economy
  part.bytes, part.tokens = part.bytes + bytes, part.tokens + job.tokens
  part.first, part.last = math.min(part.first or job.line, job.line), math.max(part.last or 0, job.line)
  part.live_at = math.min(part.live_at or job.hold_until, job.hold_until)
  Carried.add(part, job, most)
end

-- take gives more, sealed, filling or waiting. Only a part without lines waits.
function Gathering.take(part, pool, share)
  if part.is_sealed then return 'sealed' end
  Parts.save(part)
  Pools.save(pool)
  if part.lines == 0 and call('EXISTS', Pools.lines(pool.id)) == 1 then
    pool.short_of, part.share, part.created = Gathering.closed_for(pool), share, NOW
    if pool.short_of or NOW < (pool.resume_at or 0) or pool.is_crowded and pool.out > 0 then return 'waiting' end
    if is_filling(pool) then return 'filling' end
  end
  local jobs, any = Pools.first(pool, PER_CALL)
  local stop = not any and 'full'
  for _, job in ipairs(jobs) do
    stop = stop or Faults.guard(job.id, offer, part, pool, job)
  end
  if not stop then return 'more' end
  pool.short_of = stop ~= 'full' and stop
  if pool.short_of and part.lines == 0 then return 'waiting' end
  part.is_sealed = true
  return 'sealed'
end
