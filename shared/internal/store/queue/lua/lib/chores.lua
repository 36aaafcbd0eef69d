-- Work on many jobs at once, done a piece at a time so that no script runs long. A chore's name is its
-- kind and an id, and its score is how far it has come. One that meets an archived job waits for its bundle.
local Chores = ...
local Archive = require('archive')
local Batches = require('batches')
local Carried = require('carried')
local Children = require('children')
local Dependencies = require('dependencies')
local Faults = require('faults')
local Life = require('life')
local Parts = require('parts')
local Pins = require('pins')
local Record = require('record')
local Retention = require('retention')
local Retry = require('retry')

local KEY, WAITING, PINS_PER_READ = PREFIX .. 'chores', PREFIX .. 'chores_waiting', 50
local budget, pending = 100, false

function Chores.add(kind, id)
  call('ZADD', KEY, 0, kind .. ' ' .. id)
  if namespace.bundles > 0 then call('HDEL', WAITING, kind .. ' ' .. id) end
  pending = true
end

-- resume has commit go on with the chores of earlier scripts.
function Chores.resume() pending = true end
function Chores.out_of_budget() return budget <= 0 end

local function wait_for(bundle, name, cursor, for_retry)
  call('HSET', WAITING, name, int(cursor))
  bundle.chores = bundle.chores or {}
  bundle.chores[name] = true
  Archive.recall(bundle, for_retry)
end

-- wake goes on with the chores that waited for a bundle.
function Chores.wake(bundle)
  for name in pairs(bundle.chores or {}) do
    local cursor = call('HGET', WAITING, name)
    if cursor then call('ZADD', KEY, 'NX', cursor, name) end
    call('HDEL', WAITING, name)
    pending = true
  end
end

-- Each kind of chore gives its new cursor, or nothing when it is through or waits.
local kinds = {}

function kinds.dependants(id, cursor, name)
  local pins = call('ZRANGEBYSCORE', Pins.key(id), '(' .. int(cursor), '+inf', 'WITHSCORES', 'LIMIT', 0, PINS_PER_READ)
  for i = 1, #pins, 2 do
    local job = Record.load(pins[i])
    local bundle = not job and Archive.find(pins[i])
    if bundle and Dependencies.may_revive(bundle, id) then return wait_for(bundle, name, cursor, true) end
    budget, cursor = budget - (job and Faults.guard(job.id, Dependencies.review, job, id) or 1), score_of(pins[i + 1])
    if budget <= 0 then return cursor end
  end
  if #pins == 2 * PINS_PER_READ then return cursor end
end

-- The children of a job that has ended are cancelled, and let go unless it can be retried.
local function part_with_children(id, cursor, name, erases)
  local caller = Dependencies.parent(id)
  if caller and not Life.FINAL[caller.stage] then return end
  local children = call('ZRANGEBYSCORE', Children.key(id), '(' .. int(cursor), '+inf', 'WITHSCORES', 'LIMIT', 0, PINS_PER_READ)
  for i = 1, #children, 2 do
    local bundle = erases and not Record.load(children[i]) and Archive.find(children[i])
    if bundle then return wait_for(bundle, name, cursor) end
    Faults.guard(children[i], Children.part, id, caller and caller.stage, children[i], erases)
    budget, cursor = budget - 1, score_of(children[i + 1])
    if budget <= 0 then return cursor end
  end
  if #children == 2 * PINS_PER_READ then return cursor end
end

function kinds.children(id, cursor, name) return part_with_children(id, cursor, name, false) end
function kinds.erase_children(id, cursor, name) return part_with_children(id, cursor, name, true) end

-- retried_by gives the time by which a line must have failed with a code to be retried. '' is any code but one.
local function retried_by(batch, code)
  local by = batch.retry or { [''] = NOW }
  return math.max(by[code] or 0, code ~= 'outcome_unknown' and by[''] or 0)
end

local function on_line(batch, job)
  if batch.chore == 'erase' and batch.deleted then
    Retention.delete(job)
  elseif batch.chore == 'erase' then
    Retention.release_from_batch(job)
  elseif batch.chore == 'cancel' and not Life.FINAL[job.stage] then
    Batches.stop_if_cancelled(job)
  elseif batch.chore == 'retry' and job.stage == 'failed' and job.kind ~= '' and job.kind ~= Batches.BAD_LINE then
    if job.finished + 0 <= retried_by(batch, job.code) and not Dependencies.blocker(job) then Retry.revive(job) end
  end
end

function kinds.batch(id, cursor, name)
  local batch = Batches.load(id)
  if not batch or not batch.chore then return end
  for number = cursor + 1, batch.loaded do
    local job = Record.load(Batches.line_id(batch, number))
    local bundle = not job and Archive.find(Batches.line_id(batch, number)) or job and batch.deleted and Retention.archived_callback(job)
    local retries = bundle and batch.chore == 'retry' and bundle.stage == 'failed' and retried_by(batch, bundle.code) > 0
    if retries or bundle and batch.chore == 'erase' then return wait_for(bundle, name, number - 1, retries) end
    if job then Faults.guard(job.id, on_line, batch, job) end
    budget = budget - (job and Dependencies.work(job) or 1)
    if budget <= 0 then return number end
  end
  -- A deleted batch's lines are all stopped first, since erasing them may wait for the archive.
  if batch.deleted and batch.chore == 'cancel' then return Batches.start_chore(batch, 'erase') end
  if batch.chore ~= 'erase' then
    batch.chore, batch.retry = nil, nil
    Batches.save(batch)
    return Batches.touch(id)
  end
  local loader = Record.load(Batches.loader_id(batch))
  local bundle = not loader and Archive.find(Batches.loader_id(batch))
  if bundle then return wait_for(bundle, name, batch.loaded) end
  Batches.remove(batch)
  if loader then Retention.release_from_batch(loader) end
end

function kinds.part(id, cursor)
  local part = Parts.load(id)
  if not part or part.is_empty then return end
  local next_cursor, work = Carried.settle_rest(part, cursor)
  budget = budget - work
  return next_cursor
end

-- run_next does a piece of one chore. It gives false when this script should do no more.
function Chores.run_next()
  local first = pending and budget > 0 and call('ZRANGE', KEY, 0, 0, 'WITHSCORES')
  if not first or not first[1] then
    pending = false
    return false
  end
  -- Taken off first: if the work starts the same chore anew, that start must stand.
  call('ZREM', KEY, first[1])
  budget = budget - 1
  local kind, id = string.match(first[1], '^(%S+) (.*)$')
  local cursor = kinds[kind](id, score_of(first[2]), first[1])
  if cursor then call('ZADD', KEY, 'NX', cursor, first[1]) end
  return true
end
