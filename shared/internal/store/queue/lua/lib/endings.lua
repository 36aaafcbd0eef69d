-- How a job reaches a final stage, and what that sets off.
local Endings = ...
local Batches = require('batches')
local Carried = require('carried')
local Children = require('children')
local Chores = require('chores')
local Dependencies = require('dependencies')
local Life = require('life')
local Notify = require('notify')
local Order = require('order')
local Parts = require('parts')
local Pins = require('pins')
local Record = require('record')
local Retention = require('retention')
local Retry = require('retry')
local Spans = require('spans')
local Stats = require('stats')
local Steps = require('steps')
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
  if job.part then Parts.let_go(job) end
  if job.carries then Parts.carrier_ended(job) end
  if job.batch then Batches.touch(job.batch) end
  if job.loads then Batches.loader_ended(job) end
  if job.callback then Notify.call_back(job, stage) end
end

-- succeed takes the details and the result of finish.lua.
function Endings.succeed(job, details, result)
  Record.write(job, 'result', result)
  if details.folder then
    job.folder, job.result_bytes = details.folder, details.result_bytes
  end
  -- A caller's step counts its children's results, wherever they are.
  if job.parent and not job.result_bytes then job.result_bytes = #result end
  if details.reserved then call('ZREM', PREFIX .. 'trash', details.reserved) end
  if details.file then Steps.keep_file(job, details.file) end
  if details.streamed then Streams.close(job) end
  Endings.finalize(job, 'done')
end

-- stop ends an unfinished job from outside, and tells its worker if it has one.
function Endings.stop(job, stage, code, message)
  if job.stage == 'running' then
    Usage.bill(job, LEASE)
    if job.traced then Spans.cut_short(job, code) end
    Retry.note_attempt(job, code, message)
    Workers.interrupt(job.owner, job.ticket)
  elseif job.part and Carried.waits(job) then
    Carried.note_attempt(job, code, message)
  end
  Endings.finalize(job, stage, code, message)
end

function Endings.cancel(job, message) Endings.stop(job, 'cancelled', 'cancelled', message) end

function Endings.miss_deadline(job)
  local running = job.stage == 'running'
  local message = 'the deadline passed while the job was ' .. (running and 'running' or 'waiting for: ' .. (Waiting.of_job(job)))
  if job.fail_if_lost and (running or Carried.may_be_answered(job)) then return Endings.stop(job, 'failed', Retry.outcome_unknown(message)) end
  Endings.stop(job, 'failed', 'deadline_exceeded', message)
end
