-- A step that waits suspends its job, which then holds no slot. The step is finished as the job wakes,
-- so nothing that happens to the job's next run can undo the wait or start it again.
local Suspension = ...
local Endings = require('endings')
local Life = require('life')
local Retry = require('retry')
local Signals = require('signals')
local Stats = require('stats')
local Steps = require('steps')
local Streams = require('streams')

local REASONS = { sleep = 'sleeping', signal = 'signal', call = 'children' }

function Suspension.begin(job, step)
  step.waited = true
  Steps.save(job, step)
  Stats.observe(job.queue, 'run', NOW - job.started)
  Streams.keep(job)
  Life.move(job, 'suspended')
  job.ticket, job.owner, job.retime = '', '', true
  job.awaits, job.hold, job.hold_until = step.name, REASONS[step.type], step.ends
  -- A run that gets this far has killed no worker.
  job.group_size, job.died_once, job.misses = nil, nil, nil
end

-- awaited gives the step that a job is suspended for. If that is lost, the job fails.
function Suspension.awaited(job)
  local step = Steps.load(job, job.awaits)
  if not step then Endings.finalize(job, 'failed', 'corrupt_record', "the job's steps in Redis were missing or could not be read") end
  return step
end

-- wake sends a job to its old position in line.
function Suspension.wake(job)
  job.awaits, job.woke = nil, NOW
  Retry.requeue(job, nil, nil, true)
end

-- settle finishes a sleep, or a wait for a signal, if that is over. It says whether it was.
function Suspension.settle(job, step)
  local value = step.type == 'signal' and Signals.take(job, step.signal)
  if not value and (not step.ends or step.ends > NOW) then return false end
  value = value or step.type == 'signal' and '{"timed_out":true}'
  if value then Steps.weigh(job, #value) end
  Steps.finish(job, step, value)
  return true
end

-- review is told that a suspended job's time or signal may have come.
function Suspension.review(job)
  local step = Suspension.awaited(job)
  if step and Suspension.settle(job, step) then Suspension.wake(job) end
end
