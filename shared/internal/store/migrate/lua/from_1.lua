#!lua flags=allow-oom
-- Takes one step from format 1 to format 2. While it drains, the old release works on and can still be gone back to.
-- It then sets the format to from_1, which the scripts of both releases refuse, until every key is rewritten.
-- Out: the phase that comes next, or done.
local Drain = require('drain')
local Jobs = require('jobs')
local Schedules = require('schedules')
local Stored = require('stored')

local LIMIT = 200
local meta = call('HMGET', KEYS[1], 'format', 'migration_phase', 'migration_cursor')
local queues = call('SMEMBERS', PREFIX .. 'queues')
table.sort(queues)

-- A phase takes its cursor, which is 0 at first. It gives the next one, or nothing when it is through.
local phases, NEXT = {}, { workers = 'jobs', jobs = 'expiries', expiries = 'batches', batches = 'schedules', schedules = 'queues', queues = 'done' }

function phases.workers()
  local ids = call('ZRANGE', PREFIX .. 'workers', 0, LIMIT - 1)
  for _, id in ipairs(ids) do
    call('UNLINK', PREFIX .. 'worker:' .. id, PREFIX .. 'inbox:' .. id)
    call('ZREM', PREFIX .. 'workers', id)
  end
  return #ids == LIMIT and 0
end

-- The cursor counts through the queues' indexes, one after the other. Those are the same in both formats.
function phases.jobs(cursor)
  local rank = cursor
  for _, queue in ipairs(queues) do
    local index = PREFIX .. 'jobs:' .. queue
    local size = call('ZCARD', index)
    if rank < size then return cursor + Jobs.rewrite(call('ZRANGE', index, int(rank), int(rank + LIMIT - 1))) end
    rank = rank - size
  end
end

-- An unfinished job keeps its own timer.
function phases.expiries()
  local entries = call('ZRANGE', PREFIX .. 'expiries', 0, LIMIT - 1, 'WITHSCORES')
  for i = 1, #entries, 2 do
    call('ZADD', PREFIX .. 'timers', 'NX', entries[i + 1], entries[i])
    call('ZREM', PREFIX .. 'expiries', entries[i])
  end
  return #entries == 2 * LIMIT and 0
end

function phases.batches(cursor)
  local ids = call('ZRANGE', PREFIX .. 'batches', int(cursor), int(cursor + LIMIT - 1))
  for _, id in ipairs(ids) do
    Stored.change('batch:' .. id, function(batch) Stored.rename(batch, 'parent', 'has_dependants') end)
  end
  return #ids == LIMIT and cursor + LIMIT
end

function phases.schedules(cursor)
  local keys = call('ZRANGE', PREFIX .. 'schedules', int(cursor), int(cursor + LIMIT - 1))
  for _, key in ipairs(keys) do
    Schedules.rewrite(key)
    Schedules.list_by_name(key)
  end
  return #keys == LIMIT and cursor + LIMIT
end

local function rewrite_queue(queue)
  Drain.resume(queue)
  if queue.probe_at then
    local at = queue.probe_at
    local circuit =
      { cause = queue.cause, opened_seq = 0, opened_at = 0, wait = queue.probe_wait, probe_at = at, untried_at = at, any_at = NOW, sent = 0 }
    circuit.confirmed = not queue.suspect or nil
    queue.circuits = { [queue.suspect or '*'] = circuit }
  end
  queue.probe_at, queue.probe_wait, queue.probe, queue.cause, queue.suspect = nil, nil, nil, nil, nil
  for _, name in ipairs({ 'concurrency', 'tenant_concurrency', 'requests_per_minute', 'tokens_per_minute', 'max_backlog', 'tenant_backlog' }) do
    if queue['override_' .. name] then
      queue.overrides = queue.overrides or {}
      queue.overrides[name] = queue['override_' .. name]
    end
    if queue[name .. '_level'] then
      queue.buckets = queue.buckets or {}
      queue.buckets[name] = { level = queue[name .. '_level'], at = queue[name .. '_at'] }
    end
    queue['override_' .. name], queue[name .. '_level'], queue[name .. '_at'] = nil, nil, nil
  end
end

function phases.queues()
  for _, name in ipairs(queues) do
    Stored.change('queue:' .. name, rewrite_queue)
  end
end

if not meta[1] or meta[1] == '2' then return 'done' end
if meta[1] == '1' then
  if not Drain.is_through(queues) then return 'draining' end
  -- Every job that holds a slot gets its ticket anew.
  for _, name in ipairs({ 'ready', 'processing', 'leases', 'open:io', 'open:cpu', 'open:soloio', 'open:solocpu' }) do
    call('UNLINK', PREFIX .. name)
  end
  call('HSET', KEYS[1], 'format', 'from_1', 'migration_phase', 'workers', 'migration_cursor', 0)
  return 'workers'
end
if meta[1] ~= 'from_1' then return redis.error_reply('FORMAT ' .. meta[1]) end

local cursor = phases[meta[2]](tonumber(meta[3]))
local phase = cursor and meta[2] or NEXT[meta[2]]
if phase == 'done' then
  call('HDEL', KEYS[1], 'migration_phase', 'migration_cursor')
  -- No old worker can renew, so the leases that are left need no grace.
  call('HSET', KEYS[1], 'format', '2', 'swept_at', int(NOW), 'grace_until', 0)
else
  call('HSET', KEYS[1], 'migration_phase', phase, 'migration_cursor', int(cursor or 0))
end
return phase
