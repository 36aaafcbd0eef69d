-- The state machine. Every change of a job's stage goes through Life.move.
local Life = ...
local Backoffs = require('backoffs')
local Batches = require('batches')
local Dependencies = require('dependencies')
local Fallback = require('fallback')
local Job = require('job')
local Order = require('order')
local Overflow = require('overflow')
local Plans = require('plans')
local Pools = require('pools')
local Record = require('record')
local Sidelanes = require('sidelanes')
local Slots = require('slots')
local Unfunded = require('unfunded')

-- The stages, each with those that a job may move to from there. The API calls those before running, and suspended, `queued`.
-- stylua: ignore
local MOVES = {
  new       = 'held',                                     -- not stored yet
  held      = 'held in_lane suspended failed cancelled',  -- waits for a time, its parents, its order key or money
  in_lane   = 'held admitted failed cancelled',           -- waits for its queue's limits, and in a side lane for a worker too
  admitted  = 'held running failed cancelled',            -- has a slot and a ticket, on its way to a worker
  running   = 'held suspended done failed cancelled',
  suspended = 'held done failed cancelled',               -- one of its steps waits, or it waits for a provider's batch
  done      = '',
  failed    = 'held',                                     -- by a retry
  cancelled = 'held',                                     -- by a retry
  lost      = 'failed',                                   -- its record could not be read
}
Life.FINAL = { done = true, failed = true, cancelled = true }
local find = string.find

function Life.move(job, to)
  local from = job.stage
  if not find(MOVES[from], to, 1, true) then error('job ' .. job.id .. ' cannot move from ' .. from .. ' to ' .. to, 2) end
  if from == 'running' or from == 'admitted' and to ~= 'running' then Slots.release(job) end
  if job.route and (from == 'in_lane' or from == 'held' and to ~= 'in_lane') then Fallback.withdraw(job) end
  if from == 'held' and job.in_backoff then Backoffs.remove(job) end
  if from == 'held' and job.unfunded then Unfunded.remove(job) end
  if from == 'suspended' and job.pool then Pools.leave(job) end
  if from == 'suspended' and job.overflows then Overflow.leave(job) end
  if from == 'in_lane' and (job.class == 'remote' or job.aside) then Sidelanes.leave(job) end
  job.stage, job.moved = to, true
  if to == 'in_lane' and (job.class == 'remote' or job.aside) then Sidelanes.enter(job) end
  Record.save(job)
end

-- A job is not due before its parents, so their delay does not use up its deadline.
function Life.due(job)
  local due, parents_due = job.due + 0, job.parents_due
  return parents_due and parents_due > due and parents_due or due
end

-- waits_since leaves out the time that a job has chosen to wait.
function Life.waits_since(job) return math.max(Life.due(job), job.woke or 0) end

function Life.deadline(job) return Life.due(job) + job.deadline end

function Life.next_timer(job)
  local time = Life.deadline(job)
  if not job.optional then return time end
  return math.min(time, job.hold_until or time, job.abandon_at or time, job.route and Fallback.moves_on_at(job) or time)
end

-- held_by gives what keeps a waiting job out of its lane, if anything, and until when.
function Life.held_by(job)
  if job.hold_until and job.hold_until > NOW then return job.hold, job.hold_until end
  if job.after and Dependencies.waits(job) then return 'dependencies' end
  if job.order and not Order.is_first(job) then return 'order' end
  if job.unfunded then return 'budget', Unfunded.ends(job) end
end

-- advance puts a held job into its lane, unless something still holds it.
function Life.advance(job)
  local reason = job.optional and Life.held_by(job)
  local lower = namespace.has_plans and Plans.lower_priority(job)
  if lower then Job.amend(job, { priority = lower }) end
  if job.hold_until and job.hold_until <= NOW then
    job.hold, job.hold_until = nil, nil
  end
  if job.route and (not reason or reason == 'backoff' or reason == 'no_worker') then Fallback.offer(job) end
  job.retime = true
  if reason then
    Record.save(job)
  else
    Life.move(job, 'in_lane')
  end
end

-- begin starts a new or retried job on its way.
function Life.begin(job)
  job.seq = int(next_seq())
  Life.move(job, 'held')
  if job.route then Fallback.take_step(job, 1) end
  if job.batch then Batches.touch(job.batch) end
  if job.order then Order.join(job) end
  if job.after and not Dependencies.await(job) or job.economy and Pools.offer(job) then return end
  if job.due ~= NOW_TEXT and job.due + 0 > NOW then
    job.hold, job.hold_until = 'scheduled', job.due + 0
  end
  Life.advance(job)
end
