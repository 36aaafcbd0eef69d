-- `after`: a dependant waits for the parents in its waits set. A parent finds its
-- dependants among the jobs that pin it.
local Dependencies = ...
local Archive = require('archive')
local Batches = require('batches')
local Endings = require('endings')
local Life = require('life')
local Pins = require('pins')
local Record = require('record')
local Retry = require('retry')

-- The most that references may add to an input, as refs.MaxBytes has it in Go.
local MOST_TAKEN_IN = 16 * 1024 * 1024
-- How much of a parent's error each dependant repeats.
local MESSAGE_BYTES = 300

local function waits(job) return PREFIX .. 'waits:' .. job.id end

function Dependencies.any_left(job) return call('EXISTS', waits(job)) == 1 end
-- A suspended job has its children in that set.
function Dependencies.waits(job) return job.stage ~= 'suspended' and Dependencies.any_left(job) end
function Dependencies.wait_for(job, ids) call_with('SADD', waits(job), ids) end
-- cross_off says whether the job waited for that one.
function Dependencies.cross_off(job, id) return call('SREM', waits(job), id) == 1 end
function Dependencies.stop_waiting(job) call('UNLINK', waits(job)) end

-- parent gives a batch, a job or the bundle that has the job, and which of those it is.
function Dependencies.parent(id)
  if Batches.is_batch(id) then return Batches.visible(id, ''), 'batch' end
  if Record.load(id) then return Record.load(id), 'job' end
  return Archive.find(id), 'bundle'
end

-- link makes a new job known to its parents. One in the archive learns of it when it is restored.
function Dependencies.link(job)
  for _, id in ipairs(job.after) do
    Pins.add(id, job.id)
    local parent, sort = Dependencies.parent(id)
    if sort ~= 'bundle' and not parent.has_dependants then
      parent.has_dependants = true
      if sort == 'job' then
        Record.save(parent)
      else
        Batches.save(parent)
      end
    end
  end
end

-- outcome gives a parent's final state, or false while it has none.
local function outcome(id)
  local parent, sort = Dependencies.parent(id)
  if not parent then return 'deleted' end
  if sort == 'batch' then return parent.finished and parent.state end
  return Life.FINAL[parent.stage] and parent.stage or false
end

function Dependencies.any_unfinished(job)
  for _, id in ipairs(job.after or {}) do
    if not outcome(id) then return true end
  end
  return false
end

-- blocker gives the first parent that ended other than done, and how.
function Dependencies.blocker(job)
  for _, id in ipairs(job.after or {}) do
    local state = outcome(id)
    if state and state ~= 'done' then return id, state end
  end
end

local function clip(text)
  if #text <= MESSAGE_BYTES then return text end
  return (string.gsub(string.sub(text, 1, MESSAGE_BYTES), '[\192-\255][\128-\191]*$', '')) .. '…'
end

-- story_of says how a parent ended and, if it only followed another, how the first one did.
local function story_of(parent_id, state, failed)
  local parent, sort = Dependencies.parent(parent_id)
  local story = parent_id .. (failed and ' failed with ' .. (parent.code or state) or ' was ' .. state)
  local message = parent and sort ~= 'bundle' and parent.message
  if not message then return story end
  if sort == 'job' and parent.blocked then return story .. ', because ' .. (string.match(message, '^%S+ [%l_ ]+, because (.*)$') or message) end
  return failed and story .. ': ' .. clip(message) or story
end

local function end_with(job, parent_id, state)
  local failed = state == 'failed' or state == 'rejected'
  job.blocked = not job.parent -- Only its caller brings a child back.
  Endings.finalize(
    job,
    failed and 'failed' or 'cancelled',
    failed and 'dependency_failed' or 'dependency_cancelled',
    story_of(parent_id, state, failed)
  )
end

-- weigh adds a done parent's result to what a job weighs on its worker. A batch's results have no known size.
local function weigh(job, parent_id)
  if not job.refers then return end
  local parent, sort = Dependencies.parent(parent_id)
  local bytes = sort == 'batch' and MOST_TAKEN_IN or parent.result_bytes
  if bytes then job.parents_bytes = math.min((job.parents_bytes or 0) + bytes, MOST_TAKEN_IN) end
end

-- await makes a beginning job wait for its parents. It gives false if that ended the job.
function Dependencies.await(job)
  local blocker, state = Dependencies.blocker(job)
  if blocker and not (job.gathers and Dependencies.any_unfinished(job)) then
    end_with(job, blocker, state)
    return false
  end
  local unfinished = {}
  job.parents_bytes = nil
  for _, id in ipairs(job.after) do
    if outcome(id) then
      weigh(job, id)
    else
      append(unfinished, id)
      local parent, sort = Dependencies.parent(id)
      if sort == 'job' and Life.due(parent) > Life.due(job) then job.parents_due = Life.due(parent) end
    end
  end
  Dependencies.wait_for(job, unfinished)
  return true
end

local function work_of_saving(job) return job.callback and 2 or 1 end

-- work is what changing a job takes from a chore's budget: each of its parents and files may be looked at.
function Dependencies.work(job) return work_of_saving(job) + (#(job.after or {}) + #(job.files or {})) / 2 end

local function has_recovered(parent_id)
  local state = outcome(parent_id)
  return not state or state == 'done'
end

-- may_revive says whether review could revive a job of a bundle.
function Dependencies.may_revive(bundle, parent_id)
  return (bundle.code == 'dependency_failed' or bundle.code == 'dependency_cancelled') and has_recovered(parent_id)
end

-- review brings one dependant up to date with a parent, and gives the work that took.
function Dependencies.review(job, parent_id)
  if not job.after then return 1 end
  local state = outcome(parent_id)
  if job.stage == 'held' and state and Dependencies.cross_off(job, parent_id) then
    if job.gathers then
      -- Those that it has crossed off may have been retried since.
      if not Dependencies.any_left(job) and Dependencies.await(job) then Life.advance(job) end
    elseif state == 'done' then
      weigh(job, parent_id)
      Life.advance(job)
    else
      end_with(job, parent_id, state)
    end
  elseif job.blocked and has_recovered(parent_id) then
    if not Dependencies.blocker(job) and not Batches.is_cancelled(job) then Retry.revive(job) end
    return Dependencies.work(job)
  end
  return work_of_saving(job) + #job.after / 20
end
