-- How a job goes back to wait: after a failed attempt, or when someone retries it.
local Retry = ...
local Backoffs = require('backoffs')
local Batches = require('batches')
local Chores = require('chores')
local Circuit = require('circuit')
local Dependencies = require('dependencies')
local Endings = require('endings')
local Fallback = require('fallback')
local Life = require('life')
local Order = require('order')
local Plans = require('plans')
local Queues = require('queues')
local Rates = require('rates')
local Retention = require('retention')
local Stats = require('stats')
local Streams = require('streams')

local ATTEMPTS_KEPT = 25

-- hold takes a job out of its lane or its slot. It keeps its sequence number, and so its position in line.
function Retry.hold(job, reason, hold_until)
  if job.stage == 'running' then Streams.forget(job) end
  Life.move(job, 'held')
  job.ticket, job.owner, job.hold, job.hold_until = '', '', reason, hold_until
end

-- requeue counts the wait as one that the job suffers, unless it has asked for it.
function Retry.requeue(job, reason, hold_until, asked_for)
  Retry.hold(job, reason, hold_until)
  Life.advance(job)
  if job.stage == 'held' and not asked_for then Backoffs.add(job) end
end

-- give_back is for an admitted job that no worker has got, and that has therefore used none of a rate.
function Retry.give_back(job)
  Rates.spend(Queues.load(job.queue), 'requests_per_minute', -1)
  if namespace.has_plans then Plans.count_requests(job, -1) end
  Retry.requeue(job)
end

function Retry.note_attempt(job, code, message)
  local attempts = job.attempts or {}
  if #attempts >= ATTEMPTS_KEPT then table.remove(attempts, 1) end
  append(attempts, { started = job.started + 0, finished = NOW, queue = job.queue, owner = job.owner, code = code, message = message })
  attempts[#attempts].call = job.call or nil
  job.attempts, job.call = attempts, nil
end

-- outcome_unknown gives the code and message of a job that may have had its effect.
function Retry.outcome_unknown(cause) return 'outcome_unknown', 'the work may or may not have been done: ' .. cause end

local function give_up(job, failure)
  job.param, job.provider_code = failure.param, failure.provider_code
  Endings.finalize(job, 'failed', failure.code, failure.message)
end

-- fail_attempt decides what follows a running job's failure. failure has a code
-- and a message, and may have permanent, unknown, free, wait, least_wait, trouble, usage, param and provider_code.
function Retry.fail_attempt(job, failure)
  local queue = Queues.load(job.queue)
  if failure.trouble then Circuit.hear_failure(queue, job, failure) end
  if failure.free then
    job.free_retries = { count = (job.free_retries and job.free_retries.count or 0) + 1, code = failure.code, message = failure.message }
  else
    job.spent = (job.spent or 0) + 1
  end
  if not failure.free or failure.unknown then Retry.note_attempt(job, failure.code, failure.message) end
  job.call = nil
  local exhausted = failure.trouble == 'unusable' or (job.spent or 0) >= job.max_attempts

  if failure.permanent then
    give_up(job, failure)
  elseif failure.unknown and job.fail_if_lost then
    Endings.finalize(job, 'failed', Retry.outcome_unknown(failure.message))
  elseif (exhausted or job.failed_seq and Circuit.over(queue, job.tenant)) and Fallback.move_on(job) then
    Stats.count(queue.name, 'retried', 1)
  elseif exhausted then
    give_up(job, failure)
  else
    Stats.count(queue.name, 'retried', 1)
    Retry.requeue(job, failure.code == 'not_configured' and 'no_worker' or 'backoff', NOW + (failure.wait or 0), failure.code == 'snoozed')
  end
end

-- obstacle gives a status and its detail for a job that cannot run again.
function Retry.obstacle(job)
  if job.stage ~= 'failed' and job.stage ~= 'cancelled' then
    return 'wrong_state', (job.stage == 'done' or job.stage == 'running') and job.stage or 'queued'
  end
  if job.kind == '' then return 'not_retryable', 'its record was lost' end
  if job.kind == Batches.BAD_LINE then return 'not_retryable', 'its line is not valid: mend that, and submit it anew' end
  if job.loads then return 'not_retryable', 'it loads a batch that has ended: submit the batch again' end
  if job.carries then return 'not_retryable', 'the lines that it carried have gone on without it' end
  if Batches.is_cancelled(job) then return 'not_retryable', 'its batch was cancelled' end
  local blocker, state = Dependencies.blocker(job)
  if blocker then return 'not_retryable', 'it comes after ' .. blocker .. ', which is ' .. state .. ': retry that first' end
end

-- refusal is obstacle for a retry through the API. A child's outcome is a step's value, which must not change by itself.
function Retry.refusal(job)
  if job.parent and job.stage ~= 'done' and Life.FINAL[job.stage] then
    return 'not_retryable', 'it is a child of job ' .. job.parent .. ': retry that, which makes it again'
  end
  return Retry.obstacle(job)
end

-- revive retries a failed or cancelled job, with max_attempts and its deadline afresh. change, if given, may alter it first.
function Retry.revive(job, change)
  Retention.unindex_cause(job)
  Streams.forget(job)
  if change then change() end
  if job.order then Order.prepare_retry(job) end
  job.code, job.message, job.spent, job.failed_seq, job.misses, job.blocked = nil, nil, nil, nil, nil, nil
  job.param, job.provider_code, job.waiters, job.abandon_at, job.refused_seq, job.via_batch = nil, nil, nil, nil, nil, nil
  job.due, job.ticket, job.owner, job.started, job.finished = int(math.max(NOW, job.due + 0)), '', '', '', ''
  if job.step_count then job.round = (job.round or 0) + 1 end
  if job.has_dependants then Chores.add('dependants', job.id) end
  Life.begin(job)
end
