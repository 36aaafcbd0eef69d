-- A batch is made with its loader, a job that submits its lines. If the loader's
-- id is X, the batch is batch_X and its lines are the jobs X-1, X-2 and so on.
local Batches = ...
local Chores = require('chores')
local Endings = require('endings')
local Faults = require('faults')
local Fields = require('fields')
local Index = require('index')
local Life = require('life')
local Notify = require('notify')
local Parts = require('parts')
local Record = require('record')
local Retention = require('retention')

local BATCH = Fields.declare({
  id = false,
  tenant = false,
  state = false, -- see BatchState in Go
  created = false,
  finished = false, -- when its last line did
  position = false, -- its sequence number
  loaded = false, -- how many lines are jobs
  total = false, -- how many it has
  chore = false, -- cancel, retry or erase, while that goes through the lines
  deleted = false, -- it is being erased by hand, so its lines go whoever needs them
  retry = false, -- by error code, the time by which a line must have failed to be retried
  faults = false, -- its bad lines, as Go's JSON
  tokens = false, -- the estimate of an economy batch's lines
  -- As a job has them.
  economy = false,
  live_after = false,
  money = false,
  max_cost = false,
  keep = false,
  own_keep = false,
  own_scope = false,
  callback = false,
  callbacks = false,
  trace = false,
  traced = false,
  code = false,
  message = false,
  has_dependants = false,
})
local loaded, touched = {}, {}
Batches.LOADERS_QUEUE = 'batch'
Batches.BAD_LINE = 'batch.line'

local function key(id) return PREFIX .. 'batch:' .. id end

function Batches.is_batch(id) return string.sub(id, 1, 6) == 'batch_' end
function Batches.loader_id(batch) return string.sub(batch.id, 7) end
function Batches.line_id(batch, number) return Batches.loader_id(batch) .. '-' .. int(number) end

function Batches.load(id)
  if loaded[id] == nil then loaded[id] = Fields.decode(call('GET', key(id)), BATCH) end
  return loaded[id]
end

local function is_going(batch) return batch.deleted or batch.chore == 'erase' end

function Batches.visible(id, tenant)
  local batch = Batches.load(id)
  return batch and not is_going(batch) and (tenant == '' or batch.tenant == tenant) and batch
end

function Batches.save(batch)
  loaded[batch.id] = batch
  call('SET', key(batch.id), Fields.encode(batch))
end

-- touch has commit see whether the batch has ended, or begun again.
function Batches.touch(id) touched[id] = true end

-- create takes over the loader's callback, max_cost and economy, which the caller meant for the batch.
function Batches.create(loader)
  local batch = setmetatable({ id = 'batch_' .. loader.id, state = 'loading', created = NOW, loaded = 0, position = next_seq() }, BATCH)
  for _, name in ipairs({ 'tenant', 'keep', 'own_keep', 'own_scope', 'callback', 'trace', 'traced', 'max_cost', 'economy', 'live_after' }) do
    batch[name] = loader[name]
  end
  loader.callback, loader.max_cost, loader.economy, loader.live_after = nil, nil, nil, nil
  Batches.save(batch)
  call('ZADD', PREFIX .. 'batches', int(batch.position), batch.id)
  call('ZADD', PREFIX .. 'batches:' .. batch.tenant, int(batch.position), batch.id)
end

function Batches.remove(batch)
  loaded[batch.id] = false
  call('UNLINK', key(batch.id), Index.of_batch(batch.id))
  if batch.economy then Parts.forget(batch.id) end
  call('ZREM', PREFIX .. 'batches', batch.id)
  call('ZREM', PREFIX .. 'batches:' .. batch.tenant, batch.id)
  call('ZREM', PREFIX .. 'timers', batch.id)
end

-- recognise restores, from its id alone, a salvaged job's part in a batch.
function Batches.recognise(job)
  local loader, line = string.match(job.id, '^(%w+)%-(%d+)$')
  if loader and Batches.load('batch_' .. loader) then
    job.batch, job.line = 'batch_' .. loader, tonumber(line)
  end
  job.loads = Batches.load('batch_' .. job.id) and true
end

function Batches.is_cancelled(job)
  local batch = job.batch and Batches.load(job.batch)
  return batch and batch.state == 'cancelled'
end

-- stop_if_cancelled keeps a line from running before the batch's chore has reached it.
function Batches.stop_if_cancelled(job)
  if not Batches.is_cancelled(job) then return false end
  if Batches.load(job.batch).deleted then job.callback = nil end
  Endings.cancel(job, 'its batch was cancelled')
  return true
end

function Batches.start_chore(batch, chore)
  batch.chore = chore
  Batches.save(batch)
  Chores.add('batch', batch.id)
end

function Batches.cancel(batch, state, code, message)
  batch.state, batch.code, batch.message = state, code, message
  Batches.start_chore(batch, 'cancel')
  local loader = Record.load(Batches.loader_id(batch))
  if loader and not Life.FINAL[loader.stage] then Endings.cancel(loader, 'its batch was cancelled') end
end

function Batches.loader_ended(loader)
  local batch = Batches.load('batch_' .. loader.id)
  if not batch or batch.state ~= 'loading' then return end
  local state = loader.stage == 'failed' and batch.loaded == 0 and 'rejected' or 'cancelled'
  Batches.cancel(batch, state, loader.code or 'incomplete', loader.message or 'the loader ended before the last line')
end

-- announce_end tells the jobs and the requests that wait for a batch.
function Batches.announce_end(batch)
  if batch.has_dependants then Chores.add('dependants', batch.id) end
  call('PUBLISH', key(batch.id), '')
end

local function settle(batch)
  if batch.state == 'loading' or is_going(batch) then return end
  local busy = batch.chore or Index.count(Index.of_batch(batch.id), Index.UNFINISHED) > 0
  if busy and batch.finished then
    batch.state, batch.finished = 'running', nil
    call('ZREM', PREFIX .. 'timers', batch.id)
  elseif not busy and not batch.finished then
    batch.state, batch.finished = batch.state == 'running' and 'done' or batch.state, NOW
    call('ZADD', PREFIX .. 'timers', Retention.batch_expiry(batch), batch.id)
    Batches.announce_end(batch)
    if batch.callback then Notify.call_back(batch, batch.state) end
  else
    return
  end
  Batches.save(batch)
end

-- settle_next looks at one touched batch. It gives false when none is left.
function Batches.settle_next()
  local id = next(touched)
  if not id then return false end
  touched[id] = nil
  if Batches.load(id) then Faults.guard(nil, settle, Batches.load(id)) end
  return true
end
