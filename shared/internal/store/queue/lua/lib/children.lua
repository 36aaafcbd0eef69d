-- The jobs that a step calls. Their caller waits for those in its waits set, as a dependant does. A call's value
-- is read from the children themselves, so each is pinned, and listed in its caller's set of all, newest first.
local Children = ...
local Chores = require('chores')
local Cycles = require('cycles')
local Dependencies = require('dependencies')
local Endings = require('endings')
local Index = require('index')
local Life = require('life')
local Links = require('links')
local Pins = require('pins')
local Record = require('record')
local Retention = require('retention')
local Retry = require('retry')
local Steps = require('steps')
local Submission = require('submission')
local Suspension = require('suspension')

local MOST, DEEPEST = 10000, 16
-- A pin's holder. It is no job's id, which would be taken for a dependant's.
local HOLDER = 'parent '

function Children.key(id) return PREFIX .. 'children:' .. id end

local function words(text)
  local list = {}
  for word in string.gmatch(text or '', '%S+') do
    append(list, word)
  end
  return list
end

-- stands says whether a finished call still is. After a retry of its job, it is only if all its children are done.
function Children.stands(job, step)
  for _, id in ipairs(step.round ~= job.round and words(step.children) or {}) do
    local child = Dependencies.parent(id)
    if not child or child.stage ~= 'done' then return false end
  end
  return true
end

-- match gives for each draft the child that an earlier round made of the same request, or false.
local function match(step, digests)
  local ids, by_digest, earlier = words(step.children), {}, {}
  for i, digest in ipairs(words(step.asked)) do
    by_digest[digest] = by_digest[digest] or {}
    table.insert(by_digest[digest], 1, ids[i])
  end
  for i, digest in ipairs(digests) do
    earlier[i] = by_digest[digest] and table.remove(by_digest[digest]) or false
  end
  return earlier
end

-- plan gives each draft's child: one that is kept or revived, or else the draft. In its place, it may give a refusal.
local function plan(job, step, drafts, digests)
  local children, new = {}, 0
  for i, id in ipairs(match(step, digests)) do
    local child, sort = false, nil
    if id then
      child, sort = Dependencies.parent(id)
    end
    if child and child.stage == 'done' then
      child = { id = id, stage = 'done' }
    elseif child and sort == 'bundle' then
      return nil, 'archived', child.id
    elseif not child or Life.FINAL[child.stage] then
      local status, detail = Links.check_needs(drafts[i], {})
      if not status then
        status, detail = Cycles.refusal(job, drafts[i])
      end
      if status then return nil, status, detail, i end
      if not child or Retry.obstacle(child) then
        child, new = drafts[i], new + 1
      end
    end
    children[i] = child
  end
  if (job.children or 0) + new > MOST then return nil, 'too_many_children', 'a job may have at most ' .. int(MOST) .. ' children: use a batch' end
  if new > 0 and (job.depth or 0) >= DEEPEST then return nil, 'too_deep', 'children may be nested at most ' .. int(DEEPEST) .. ' deep' end
  return children
end

local function start(job, child, request)
  call('ZADD', Children.key(job.id), int(Index.SECTION - next_seq()), child.id)
  if child.stage ~= 'new' then return Retry.revive(child) end
  job.children, child.parent, child.depth = (job.children or 0) + 1, job.id, (job.depth or 0) + 1
  Pins.add(child.id, HOLDER .. job.id)
  Submission.create(child, request)
end

-- call takes a step, and makes its children whatever their backlogs and quota. It gives a refusal, its detail and the child's position, or nothing.
function Children.call(job, step, drafts, requests, asked)
  local children, status, detail, position = plan(job, step, drafts, words(asked))
  if not children then return status, detail, position end
  local ids, awaited = {}, {}
  for i, child in ipairs(children) do
    ids[i] = child.id
    if child.stage ~= 'done' then append(awaited, child.id) end
  end
  step.children, step.asked = table.concat(ids, ' '), asked
  Steps.take(job, step)
  if #awaited == 0 then return Steps.finish(job, step) end
  -- The job waits first, since a child may end as it is made.
  Dependencies.wait_for(job, awaited)
  Suspension.begin(job, step)
  for i, child in ipairs(children) do
    if child.stage == 'new' or child.stage == 'failed' or child.stage == 'cancelled' then start(job, child, requests[i]) end
  end
end

-- ended wakes a child's caller, if that was the last that it waited for.
function Children.ended(child)
  local job = Record.load(child.parent)
  if not (job and job.stage == 'suspended' and Dependencies.cross_off(job, child.id)) then return end
  Steps.weigh(job, child.stage == 'done' and child.result_bytes or 0)
  local code, message = Steps.refusal(job, 0, 0)
  if code then return Endings.finalize(job, 'failed', code, message) end
  local step = not Dependencies.any_left(job) and Suspension.awaited(job)
  if not step then return end
  Steps.finish(job, step)
  Suspension.wake(job)
end

-- recognise restores a salvaged job's part as a caller or a child.
function Children.recognise(job)
  job.parent = string.match(call('ZRANGE', Pins.key(job.id), 0, 0)[1] or '', '^' .. HOLDER .. '(.*)$')
  job.children = call('EXISTS', Children.key(job.id)) == 1 and 1
end

-- disown has a chore see to all of a job's children. Their set gets a name that no job has, since the job may go on to call others.
function Children.disown(job, chore)
  local name = job.id .. '~' .. int(next_seq())
  job.children = nil
  if call('EXISTS', Children.key(job.id)) == 0 then return end
  call('RENAME', Children.key(job.id), Children.key(name))
  Chores.add(chore, name)
end

-- part does a chore's work on one child of the set with that name, whose caller has that stage or is gone.
function Children.part(name, stage, id, erases)
  local child = Record.load(id)
  if child and erases then Retention.delete(child) end
  if child and not Life.FINAL[child.stage] then Endings.cancel(child, 'the job that called it has ended') end
  if not stage or stage == 'done' then Pins.remove(id, HOLDER .. string.match(name, '^[^~]*')) end
  if not stage then call('ZREM', Children.key(name), id) end
end
