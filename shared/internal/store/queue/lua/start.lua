#!lua flags=allow-oom
-- Starts attempts. Only the current ticket can, and only for one owner.
-- In: owner (the worker, a space, its request id), the last inbox entry it read, then tickets.
-- Out: for each ticket, the job's state, or '' if it must not run.
local Attempts = require('attempts')
local Batches = require('batches')
local Circuit = require('circuit')
local Commit = require('commit')
local Endings = require('endings')
local Faults = require('faults')
local Job = require('job')
local Life = require('life')
local Queues = require('queues')
local Retry = require('retry')
local Slots = require('slots')
local Workers = require('workers')

local OWNER, FIRST = ARGV[2], 4

local function start(id, ticket)
  local job = Slots.holder(id, ticket)
  if not job then return Slots.drop_unrun(ticket) end
  if job.stage == 'running' then return job.owner == OWNER and job end
  if Life.deadline(job) <= NOW then return Endings.miss_deadline(job) end
  if job.batch and Batches.stop_if_cancelled(job) then return end
  local queue = Queues.load(job.queue)
  if queue.paused or (queue.cool_until or queue.circuits) and Circuit.bars(queue, job) then return Retry.requeue(job) end
  Attempts.start(job, OWNER)
  return job
end

local ids, started, leases, expires = Slots.preload(ARGV, FIRST, 1), {}, {}, int(NOW + LEASE)
for i = 1, #ids do
  local ticket = ARGV[FIRST + i - 1]
  started[i] = Faults.guard(ids[i], start, ids[i], ticket) or false
  if started[i] then append(leases, expires, ticket) end
end
call_with('ZADD', PREFIX .. 'leases', leases)
call('XTRIM', Workers.inbox(Workers.id_of(OWNER)), 'MINID', ARGV[3])
Commit.all()
for i, job in ipairs(started) do
  started[i] = job and (job.text or Job.text(job)) or ''
end
return started
