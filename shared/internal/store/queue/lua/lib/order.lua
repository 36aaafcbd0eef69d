-- Order keys: of the unfinished jobs that share one, only the first leaves the stage held.
-- No job may stand behind one that waits for it. So a batch's lines stand where the batch was submitted,
-- however late they are loaded, and a retried job that others may wait for keeps its position.
local Order = ...
local Batches = require('batches')
local Dependencies = require('dependencies')
local Index = require('index')
local Life = require('life')
local Record = require('record')

-- A line's number is the fraction of its score. This is above the most lines of a batch.
local LINES = 2 ^ 17

local function key(job) return PREFIX .. 'order:' .. job.order end

function Order.rank(job) return call('ZRANK', key(job), job.id) end
function Order.first(job) return call('ZRANGE', key(job), 0, 0)[1] end
function Order.is_first(job) return Order.rank(job) == 0 end
function Order.behind(job, most) return call('ZRANGE', key(job), Order.rank(job) + 1, Order.rank(job) + most) end

-- keep_first holds the front for a job that may have begun.
local function keep_first(job)
  local first = Order.first(job)
  first = first and Record.load(first)
  if first and not (first.after and Dependencies.waits(first)) then call('ZADD', key(job), 0, first.id) end
end

function Order.prepare_retry(job)
  local batch = job.batch and Batches.load(job.batch)
  local tenant_is_loading = Index.count(Index.of_tenant(Batches.LOADERS_QUEUE, job.tenant), Index.UNFINISHED) > 0
  job.position = (job.has_dependants or batch and batch.has_dependants or tenant_is_loading) and (job.position or job.seq + 0)
end

function Order.join(job)
  if job.position then keep_first(job) end
  call('ZADD', key(job), string.format('%.17g', (job.position or job.seq) + (job.line or 0) / LINES), job.id)
  -- Kept apart from the record, so that losing the record cannot block the key.
  call('HSET', PREFIX .. 'orders', job.id, job.order)
end

function Order.leave(job)
  call('ZREM', key(job), job.id)
  call('HDEL', PREFIX .. 'orders', job.id)
  local first = Order.first(job)
  local follower = first and Record.load(first)
  if follower and follower.stage == 'held' then
    Life.advance(follower)
  elseif first and not follower then
    call('ZADD', PREFIX .. 'timers', NOW, first) -- The sweep will salvage it.
  end
end
