-- Lets the old release's running jobs end, so that none is paid for twice.
local Drain = ...
local Stored = require('stored')

-- The old scripts take any value as a pause. This one tells ours from an operator's.
local PAUSED = 'migration'

local function pause(queue) queue.paused = queue.paused or PAUSED end

function Drain.resume(queue)
  if queue.paused == PAUSED then queue.paused = nil end
end

-- has_watched_a_lease says whether steps have come without a gap for a whole lease. Before
-- that, an expired lease may only mean that Redis was away, and its worker may yet renew.
local function has_watched_a_lease()
  local times = call('HMGET', KEYS[1], 'migration_watched_from', 'migration_watched_at')
  local from = NOW - (tonumber(times[2]) or 0) <= math.max(LEASE / 3, 500) and tonumber(times[1]) or NOW
  call('HSET', KEYS[1], 'migration_watched_from', int(from), 'migration_watched_at', int(NOW))
  return NOW - from >= LEASE
end

-- is_through stops admission, and says whether every job that still counts as running has lost its worker.
function Drain.is_through(queues)
  local running = 0
  for _, name in ipairs(queues) do
    Stored.change('queue:' .. name, pause)
    running = running + call('ZCOUNT', PREFIX .. 'jobs:' .. name, '5e13', '(6e13')
  end
  if running > 0 and (not has_watched_a_lease() or call('ZCOUNT', PREFIX .. 'leases', int(NOW), '+inf') > 0) then return false end
  call('HDEL', KEYS[1], 'migration_watched_from', 'migration_watched_at')
  return true
end
