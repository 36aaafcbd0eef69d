-- A job's way along its route of providers. A queue's movable set holds the waiting jobs that have a next one.
local Fallback = ...
local Job = require('job')
local Life = require('life')
local Retention = require('retention')
local Retry = require('retry')

local function has_next(job) return job.route and job.route[job.step + 1] end

function Fallback.movable(queue) return PREFIX .. 'movable:' .. queue end
function Fallback.is_waiting(job) return job.stage == 'in_lane' or job.stage == 'held' end

function Fallback.offer(job)
  if not has_next(job) then return end
  job.step_since = job.step_since or NOW
  call('ZADD', Fallback.movable(job.queue), job.seq, job.id)
end

function Fallback.withdraw(job) call('ZREM', Fallback.movable(job.queue), job.id) end

-- moves_on_at gives when a waiting job leaves this step of its route, if ever.
function Fallback.moves_on_at(job)
  local max_wait = job.step_since and Fallback.is_waiting(job) and has_next(job) and job.route[job.step].max_wait
  return max_wait and job.step_since + max_wait or math.huge
end

function Fallback.take_step(job, number)
  local step = job.route[number]
  if job.queue ~= step.queue then Retention.leave_queue(job) end
  job.step, job.step_since, job.spent = number, nil, nil
  Job.amend(job, step)
end

-- move_on sends a job to the next provider of its route, and says whether there is one.
function Fallback.move_on(job)
  if not has_next(job) then return false end
  Retry.hold(job)
  Fallback.take_step(job, job.step + 1)
  Life.advance(job)
  return true
end
