#!lua flags=allow-oom
-- Keeps the readers whose sockets API Gateway holds. KEYS[1] scores each connection by when a
-- dispatcher may take it. KEYS[2] begins the name of each one's hash: reader, started_by, state, holder.
-- In: the name of a change below, and its arguments.
-- Out: a list of texts.
local MOST_TAKEN = 200
local due = KEYS[1]
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local function hash(connection) return KEYS[2] .. connection end
local function field(connection, name) return redis.call('HGET', hash(connection), name) end

local changes = {}

function changes.add(connection, reader, patience, lasts)
  redis.call('HSET', hash(connection), 'reader', reader)
  redis.call('PEXPIRE', hash(connection), lasts)
  redis.call('ZADD', due, now + patience, connection)
  redis.call('PEXPIRE', due, lasts)
end

-- Gives the call that started it, or nothing if it is gone or being closed.
function changes.start(connection, call_id, state)
  local started_by = field(connection, 'started_by')
  if started_by then return { started_by } end
  if not field(connection, 'reader') or field(connection, 'holder') then return end
  redis.call('HSET', hash(connection), 'started_by', call_id, 'state', state)
  redis.call('ZADD', due, now, connection)
  return { call_id }
end

-- The connections to keep follow lease. Gives four texts for each that is lost or taken:
-- the connection, and for a taken one its reader, its state and the holder that let it lapse.
function changes.take(holder, lease)
  local rows = {}
  local function add_row(connection, stored)
    table.insert(rows, connection)
    for i = 1, 3 do
      table.insert(rows, stored[i] or '')
    end
  end
  for i = 4, #ARGV do
    if field(ARGV[i], 'holder') == holder then
      redis.call('ZADD', due, now + lease, ARGV[i])
    else
      add_row(ARGV[i], {})
    end
  end
  for _, connection in ipairs(redis.call('ZRANGEBYSCORE', due, '-inf', now, 'LIMIT', 0, MOST_TAKEN)) do
    local stored = redis.call('HMGET', hash(connection), 'reader', 'state', 'holder')
    if stored[1] then
      redis.call('HSET', hash(connection), 'holder', holder)
      redis.call('ZADD', due, now + lease, connection)
      add_row(connection, stored)
    else
      redis.call('ZREM', due, connection)
    end
  end
  return rows
end

function changes.hand_on(connection, holder, state)
  if field(connection, 'holder') ~= holder then return end
  redis.call('HSET', hash(connection), 'state', state)
  redis.call('HDEL', hash(connection), 'holder')
  redis.call('ZADD', due, now, connection)
end

function changes.forget(connection)
  redis.call('DEL', hash(connection))
  redis.call('ZREM', due, connection)
end

return changes[ARGV[1]](ARGV[2], ARGV[3], ARGV[4], ARGV[5]) or {}
