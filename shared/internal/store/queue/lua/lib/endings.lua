-- How a job reaches a final stage, and what that sets off.
local Endings = ...
local Batches = require('batches')
local Children = require('children')
local Chores = require('chores')
local Dependencies = require('dependencies')
local Life = require('life')
local Notify = require('notify')
local Order = require('order')
local Pins = require('pins')
local Retention = require('retention')
local Retry = require('retry')
local Stats = require('stats')
local Streams = require('streams')
local Usage = require('usage')
local Waiting = require('waiting')
local Workers = require('workers')

-- finalize takes an error's code and message for any stage but done.
function Endings.finalize(job, stage, code, message)
  if code and (job.stage == 'running' or job.has_text) then Streams.close(job) end
  Life.move(job, stage)
  job.finished, job.retime = NOW_TEXT, true
  Stats.count(job.queue, stage, 1)
  if code then
    job.code, job.message, job.hold, job.hold_until = code, message, nil, nil
  end
  if stage == 'failed' then
    Retention.index_cause(job)
    Notify.count_failure(job)
  end
  if not job.optional then return end
  if job.order then Order.leave(job) end
  if job.after or job.awaits then Dependencies.stop_waiting(job) end
  job.awaits, job.has_text = nil, nil
  if stage == 'done' and (job.after or job.files) then Pins.remove_all(job) end
  if job.has_dependants then Chores.add('dependants', job.id) end
  if job.children then Chores.add('children', job.id) end
  if job.parent then Children.ended(job) end
  if job.batch then Batches.touch(job.batch) end
  if job.loads then Batches.loader_ended(job) end
  if job.callback then Notify.call_back(job, stage) end
end

-- stop ends an unfinished job from outside, and tells its worker if it has one.
function Endings.stop(job, stage, code, message)
  if job.stage == 'running' then
    Usage.bill(job, LEASE)
    Retry.note_attempt(job, code, message)
    Workers.interrupt(job.owner, job.ticket)
  end
  Endings.finalize(job, stage, code, message)
end

function Endings.cancel(job, message) Endings.stop(job, 'cancelled', 'cancelled', message) end

function Endings.miss_deadline(job)
  local running = job.stage == 'running'
  if running and job.fail_if_lost then return Endings.stop(job, 'failed', Retry.outcome_unknown('the deadline passed while the job was running')) end
  local doing = running and 'running' or 'waiting for: ' .. (Waiting.of_job(job))
  Endings.stop(job, 'failed', 'deadline_exceeded', 'the deadline passed while the job was ' .. doing)
end
