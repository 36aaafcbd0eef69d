-- The start of an attempt.
local Attempts = ...
local Batches = require('batches')
local Circuit = require('circuit')
local Endings = require('endings')
local Hours = require('hours')
local Life = require('life')
local Queues = require('queues')
local Retry = require('retry')
local Slots = require('slots')
local Stats = require('stats')
local Streams = require('streams')

function Attempts.start(job, owner)
  if job.started == '' then Stats.observe(job.queue, 'wait', NOW - job.due) end
  if job.has_text then Streams.forget_text(job) end
  Life.move(job, 'running')
  job.owner, job.started = owner, NOW_TEXT
end

-- begin gives a ticket's job if it runs for that owner, now or since an earlier call.
function Attempts.begin(id, ticket, owner)
  local job = Slots.holder(id, ticket)
  if not job then return Slots.drop_unrun(ticket) end
  if job.stage == 'running' then return job.owner == owner and job end
  if Life.deadline(job) <= NOW then return Endings.miss_deadline(job) end
  if job.batch and Batches.stop_if_cancelled(job) then return end
  local queue = Queues.load(job.queue)
  local closed = queue.paused or queue.hours and Hours.closed_until(queue)
  if closed or (queue.cool_until or queue.circuits) and Circuit.bars(queue, job) then return Retry.requeue(job) end
  Attempts.start(job, owner)
  return job
end
