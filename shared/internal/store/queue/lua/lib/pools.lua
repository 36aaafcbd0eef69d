-- An economy batch's lines wait for a provider's batch in pools, one for each sort of line that can share a file. They are
-- suspended there, each until it is to go live. A pool that has lines has one gatherer: the carrier that takes them next.
local Pools = ...
local Batches = require('batches')
local Fields = require('fields')
local Life = require('life')
local LiveTime = require('livetime')
local Overflow = require('overflow')
local Parts = require('parts')
local Prices = require('prices')
local Record = require('record')
local Tallies = require('tallies')

local POOL = Fields.declare({
  id = false, -- its batch's, a colon, and the digest of the rest
  batch = false,
  -- As its lines have them.
  tenant = false,
  queue = false,
  kind = false,
  model = false, -- the provider's name for it
  deadline = false,
  -- Its own.
  wait = false, -- how long after it is due a line goes live
  gatherer = false,
  parts = false, -- how many have yet to end
  out = false, -- how many of those the provider has accepted, and not yet finished
  heaviest = false, -- the most bytes that a carrier holds for one of its lines
  added = false, -- when it last got a line
  short_of = false, -- the reason to show, if a limit has stopped its gatherer
  -- Since the provider last turned a part away.
  refusals = false, -- how many times in a row
  resume_at = false,
  is_crowded = false, -- the cause was its cap on enqueued tokens
  most_tokens = false, -- for a part
  code = false,
  message = false,
})
-- A batch's further sorts of line run live, so that it cannot use up the provider's batches an hour.
local MOST = 100
local COUNTS, loaded, unsaved = PREFIX .. 'pool_counts', {}, {}
Pools.REASON = 'provider_batch'

local function key(batch_id) return PREFIX .. 'pools:' .. batch_id end
function Pools.lines(id) return PREFIX .. 'pool:' .. id end

function Pools.load(id)
  if loaded[id] == nil then loaded[id] = Fields.decode(call('HGET', key(string.match(id, '^[^:]*')), id), POOL) end
  return loaded[id]
end

function Pools.save(pool) unsaved[pool.id] = pool end

local function pool_for(job, batch)
  local model = Prices.model_of(job)
  local id = batch.id .. ':' .. string.sub(redis.sha1hex(table.concat({ job.queue, job.kind, int(job.deadline), model }, ' ')), 1, 16)
  if Pools.load(id) or call('HLEN', key(batch.id)) >= MOST then return loaded[id] end
  local pool = { id = id, batch = batch.id, tenant = job.tenant, queue = job.queue, kind = job.kind, model = model, deadline = job.deadline }
  pool.wait, pool.parts, pool.out = LiveTime.wait(job, batch), 0, 0
  if pool.wait <= 0 then return false end
  loaded[id] = setmetatable(pool, POOL)
  call('HSET', key(batch.id), id, Fields.encode(pool))
  Tallies.add(COUNTS, job.tenant, 1)
  return pool
end

-- add takes a line that is suspended.
function Pools.add(pool, job)
  job.pool, job.hold, job.hold_until, job.retime = pool.id, Pools.REASON, Life.due(job) + pool.wait, true
  call('ZADD', Pools.lines(pool.id), int(job.line), job.id)
  Record.save(job)
  -- It reads four inputs at a time, and has an answer both as it came and as it is stored.
  pool.added, pool.heaviest = NOW, math.max(pool.heaviest or 0, 4 * (job.bytes or 0) + 2 * (job.reply_bytes or 0))
  Pools.save(pool)
  if not pool.gatherer then Parts.begin(pool) end
end

-- offer suspends a line that begins, and says whether it did.
function Pools.offer(job)
  local batch = job.batch and Batches.load(job.batch)
  local pool = batch and pool_for(job, batch)
  if not pool then return false end
  Life.move(job, 'suspended')
  Pools.add(pool, job)
  return true
end

function Pools.leave(job)
  call('ZREM', Pools.lines(job.pool), job.id)
  job.pool = nil
end

-- go_live takes a line that waits for a provider's batch, in a pool or in a part.
function Pools.go_live(job)
  if job.pool then Pools.leave(job) end
  Overflow.go_live(job)
end

-- first gives up to `most` lines. It drops those whose records were lost, and so says too whether there were any.
function Pools.first(pool, most)
  local ids, jobs = call('ZRANGE', Pools.lines(pool.id), 0, most - 1), {}
  Record.preload(ids)
  for _, id in ipairs(ids) do
    local job = Record.load(id)
    if job and job.pool == pool.id then
      append(jobs, job)
    else
      call('ZREM', Pools.lines(pool.id), id)
    end
  end
  return jobs, #ids > 0
end

function Pools.reason(job)
  local pool = Pools.load(job.pool)
  return pool and pool.short_of or Pools.REASON
end

-- any says whether a batch has work under way at a provider.
function Pools.any(batch_id) return call('EXISTS', key(batch_id)) == 1 end

function Pools.count(tenant) return Tallies.get(COUNTS, tenant) end

function Pools.remove(pool)
  loaded[pool.id], unsaved[pool.id] = false, nil
  call('HDEL', key(pool.batch), pool.id)
  Tallies.add(COUNTS, pool.tenant, -1)
end

function Pools.flush()
  for id, pool in pairs(unsaved) do
    call('HSET', key(pool.batch), id, Fields.encode(pool))
  end
  unsaved = {}
end
