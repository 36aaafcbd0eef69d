-- Expiry and erasure. Blobs are deleted outside Redis, from the list of folders in the trash.
local Retention = ...
local Archive = require('archive')
local Batches = require('batches')
local Children = require('children')
local Counts = require('counts')
local Endings = require('endings')
local Files = require('files')
local Index = require('index')
local Lanes = require('lanes')
local Life = require('life')
local Notify = require('notify')
local Pins = require('pins')
local Record = require('record')

local FAILED_KEPT, BATCH_KEPT = 14 * DAY, 7 * DAY
local left_lanes = {}

function Retention.expiry(job) return job.finished + (job.stage == 'failed' and not job.own_keep and FAILED_KEPT or job.keep) end

function Retention.batch_expiry(batch)
  if batch.own_keep then return batch.finished + batch.keep end
  local retryable = Counts.of_stage(Index.of_batch(batch.id), 'failed') > 0
  return batch.finished + math.max(batch.keep, retryable and FAILED_KEPT or BATCH_KEPT)
end

function Retention.index_cause(job)
  call('ZADD', Index.of_cause(job.queue, job.code), int(Index.SECTIONS.failed * Index.SECTION + job.seq), job.id)
  call('SADD', PREFIX .. 'causes:' .. job.queue, job.code)
end

-- review_cause forgets an error's code once no job has it.
function Retention.review_cause(queue, code)
  if Counts.of_stage(Index.of_cause(queue, code), 'failed') == 0 then call('SREM', PREFIX .. 'causes:' .. queue, code) end
end

function Retention.unindex_cause(job)
  if job.stage ~= 'failed' then return end
  call('ZREM', Index.of_cause(job.queue, job.code), job.id)
  Retention.review_cause(job.queue, job.code)
end

-- leave_queue is told of each job that its queue will see no more of.
function Retention.leave_queue(job) left_lanes[Index.of_tenant(job.queue, job.tenant)] = job.policy end

-- flush takes tenants whose last job is gone out of the rings.
function Retention.flush()
  for index, policy in pairs(left_lanes) do
    if call('EXISTS', index) == 0 then Lanes.forget_tenant(policy.queue, policy.tenant) end
  end
end

-- free_key lets a job's idempotency key make a new one. It says whether the key was still that job's.
function Retention.free_key(job)
  local key = job.dedupe and PREFIX .. 'dedupe:' .. job.dedupe
  return key and call('GET', key) == job.id and call('DEL', key) == 1
end

-- evict takes a final job out of Redis, and leaves what it pins and its blobs as they are.
function Retention.evict(job)
  Retention.unindex_cause(job)
  Retention.leave_queue(job)
  Record.remove(job)
end

local function erase(job)
  Pins.remove_all(job)
  if job.children then Children.disown(job, 'children') end
  Retention.free_key(job)
  if job.folder then call('ZADD', PREFIX .. 'trash', NOW, job.folder) end
  Retention.evict(job)
end

-- archived_callback gives a bundle that has a callback of a job or batch, and must be restored before that is deleted.
function Retention.archived_callback(subject)
  for number = 1, subject.callbacks or 0 do
    local bundle = Archive.find(Notify.callback_id(subject.id, number))
    if bundle then return bundle end
  end
end

local function delete_callbacks(subject)
  for number = 1, subject.callbacks or 0 do
    local callback = Record.load(Notify.callback_id(subject.id, number))
    if callback then Retention.delete(callback) end
  end
end

-- delete stops and erases a job, with its callbacks and its children.
function Retention.delete(job)
  job.callback = nil
  if job.children then Children.disown(job, 'erase_children') end
  if not Life.FINAL[job.stage] then Endings.cancel(job, 'the job was deleted') end
  delete_callbacks(job)
  erase(job)
end

-- delete_batch hides a batch and erases its loader and callbacks. A chore deletes its lines, of which no more start.
-- If it gives a bundle, it has done nothing, and that must be restored first.
function Retention.delete_batch(batch)
  local loader = Record.load(Batches.loader_id(batch))
  local bundle = not loader and Archive.find(Batches.loader_id(batch)) or Retention.archived_callback(batch)
  if bundle then return bundle end
  batch.state, batch.deleted, batch.faults = 'cancelled', true, nil
  Batches.start_chore(batch, 'cancel')
  if loader then Retention.delete(loader) end
  delete_callbacks(batch)
  Batches.announce_end(batch)
end

-- is_due says whether something may go now, and otherwise sees that it is looked at again.
local function is_due(id, expiry)
  if expiry > NOW then call('ZADD', PREFIX .. 'timers', int(expiry), id) end
  return expiry <= NOW and not Pins.exist(id)
end

function Retention.expire_job(job)
  local in_batch = job.batch or job.loads
  if job.kind == '' or not in_batch and is_due(job.id, Retention.expiry(job)) then erase(job) end
end

function Retention.release_from_batch(job)
  if job.batch then call('ZREM', Index.of_batch(job.batch), job.id) end
  job.batch, job.loads = nil, nil
  Record.save(job)
  if Life.FINAL[job.stage] then Retention.expire_job(job) end
end

function Retention.expire_file(id)
  local file = Files.load(id, '')
  if file and is_due(id, file.expires) then Files.erase(id, file) end
end

function Retention.expire_batch(id)
  local batch = Batches.visible(id, '')
  if not (batch and batch.finished and is_due(id, Retention.batch_expiry(batch))) then return end
  local loader = Record.load(Batches.loader_id(batch))
  local bundle = not loader and Archive.find(Batches.loader_id(batch))
  if bundle then
    Archive.recall(bundle)
    return call('ZADD', PREFIX .. 'timers', NOW + 1000, id)
  end
  -- A failed loader outlives its batch, and must not keep the key to one that is gone.
  if loader then Retention.free_key(loader) end
  Batches.start_chore(batch, 'erase')
end
