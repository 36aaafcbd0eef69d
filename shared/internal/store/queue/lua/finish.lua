#!lua flags=allow-oom
-- Ends attempts. A stale ticket changes nothing, except that its blobs go to the trash and it may settle its bill.
-- In: owner, its credit and byte credit, 1 if it takes jobs that are started for it, then for each attempt: ticket,
--   details as JSON or '', and the result to store if it succeeded. Details hold a failure (see Retry.fail_attempt), usage, request_id,
--   the folders of its blobs, result_bytes, whether it streamed, and the key of its file if that is in no reserved folder.
--   Or else they are `weighed`: the prompt's tokens and the model of a job that has reserved too little, and was not run.
-- Out: for each attempt, 1 if its outcome counted now or in an earlier send. Then how many jobs it started.
local Attempts = require('attempts')
local Circuit = require('circuit')
local Commit = require('commit')
local Endings = require('endings')
local Faults = require('faults')
local Handover = require('handover')
local Queues = require('queues')
local Rates = require('rates')
local Reclaim = require('reclaim')
local Record = require('record')
local Retry = require('retry')
local Slots = require('slots')
local Stats = require('stats')
local Steps = require('steps')
local Takers = require('takers')
local Usage = require('usage')
local Workers = require('workers')

local OWNER, FIRST, STRIDE, NO_DETAILS = ARGV[2], 6, 3, {}
local FINISHES_KEPT = 10

-- note_failure lets a remote worker that sends the same failure again get the same answer.
local function note_failure(job)
  local tickets = job.failed_by or {}
  if #tickets >= FINISHES_KEPT then table.remove(tickets, 1) end
  append(tickets, job.ticket)
  job.failed_by = tickets
end

local function has_counted(job, ticket)
  for _, failed in ipairs(job.failed_by or {}) do
    if failed == ticket then return true end
  end
  return job.stage == 'done' and job.ticket == ticket and job.owner == OWNER
end

local function admit_again(job, weighed)
  Rates.spend(Queues.load(job.queue), 'tokens_per_minute', -job.tokens)
  job.tokens, job.prompt, job.model = job.tokens - job.prompt + weighed.prompt, weighed.prompt, weighed.model
  Retry.give_back(job)
end

local function finish(job, details, result)
  -- A failover may have lost the start, but the work was done and must not be done again.
  if job.stage == 'admitted' then Attempts.start(job, OWNER) end
  if details.weighed then return admit_again(job, details.weighed) end
  Stats.observe(job.queue, 'run', NOW - job.started)
  if details.usage or details.code and job.tokens then Usage.settle(job, details) end
  if details.code then
    if job.class == 'remote' then note_failure(job) end
    if details.lost then return Reclaim.job(job, call('ZCARD', PREFIX .. 'leases'), details.message) end
    return Retry.fail_attempt(job, details)
  end
  local queue = Queues.load(job.queue)
  if queue.cool_downs or queue.earned then Queues.hear_success(queue) end
  if queue.failures then Circuit.hear_success(queue, job) end
  Endings.succeed(job, details, result)
end

local function take(id, ticket, details, result)
  details = details ~= '' and cjson.decode(details) or NO_DETAILS
  local job = Slots.holder(id, ticket)
  local counted = job and (job.stage == 'admitted' or job.owner == OWNER)
  if counted then
    finish(job, details, result)
  else
    Faults.guard(nil, Usage.settle_bill, ticket, details)
    job = Record.load(id)
    counted = job and has_counted(job, ticket)
  end
  if details.reserved and not (job and (counted and job.stage == 'done' or Steps.keeps_folder(job, details.reserved))) then
    call('ZADD', PREFIX .. 'trash', NOW, details.reserved)
  end
  return counted
end

local worker = Workers.hear(Workers.id_of(OWNER), tonumber(ARGV[3]), tonumber(ARGV[4]))
-- A standing worker's room goes first to the jobs that have nobody else.
local is_wanted = worker and worker.process and Takers.call_up(worker)
if is_wanted then Workers.save(worker, NOW + LEASE) end
local ids, replies = Slots.preload(ARGV, FIRST, STRIDE), {}
for i = 1, #ids do
  local at = FIRST + (i - 1) * STRIDE
  replies[i] = Faults.guard(ids[i], take, ids[i], ARGV[at], ARGV[at + 1], ARGV[at + 2]) and 1 or 0
end
if worker and ARGV[5] == '1' and not is_wanted then Handover.offer_to(worker, OWNER) end
Commit.all()
if worker then Workers.save(worker, NOW + LEASE) end
append(replies, in_use.handover and Handover.count or 0)
return replies
