-- How long an economy line waits for its provider's batch, so that all could still run live by the deadline.
local LiveTime = ...
local Counts = require('counts')
local Index = require('index')
local Plans = require('plans')
local Queues = require('queues')
local Stats = require('stats')

local MINUTE, HOUR, GUESSED_CALL = 60000, 3600000, 10000

-- lines_ahead counts those of the batch that are yet to begin, and all that the queue may have to run with them.
local function lines_ahead(job, batch)
  local own = batch.state == 'loading' and (batch.total or job.line) - job.line or Counts.of_stage(Index.of_batch(batch.id), 'failed')
  return 1 + own + Index.count(Index.of_queue(job.queue), { Index.QUEUED[1], Index.LANES[2] })
end

-- live_run gives how long the lines are known to take live, and the same with a guess for what is not known.
local function live_run(job, batch)
  local queue, count = Queues.load(job.queue), lines_ahead(job, batch)
  local function limit(name) return Queues.limit(queue, name) or math.huge end
  local tokens = batch.tokens and batch.total and batch.tokens / batch.total or job.tokens
  local a_minute = math.min(limit('requests_per_minute'), Plans.of(job.tenant).requests_per_minute or math.huge, limit('tokens_per_minute') / tokens)
  local rounds, mean = math.ceil(count / math.min(limit('concurrency'), limit('tenant_concurrency'))), Stats.mean(queue.name, 'run')
  local known = math.max(count / a_minute * MINUTE, rounds * (mean or 0))
  local open = queue.hours and (queue.hours.closes - queue.hours.opens) % DAY or DAY
  local function with_nights(time) return time + math.ceil((time + 1) / open) * (DAY - open) end
  return with_nights(known), with_nights(math.max(known, rounds * (mean or GUESSED_CALL)))
end

function LiveTime.wait(job, batch)
  if batch.live_after and batch.live_after < job.deadline then return batch.live_after end
  local known, guessed = live_run(job, batch)
  local lead = math.min(2 * guessed + math.min(HOUR, job.deadline / 4), job.deadline / 2)
  -- Where even all the time would not do, the provider's batch is the better hope.
  if known < job.deadline then lead = math.max(lead, 1.25 * known) end
  return math.floor(job.deadline - lead)
end
