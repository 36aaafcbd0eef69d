-- Heads every script, and holds the only names that a file may use without `require`.
-- KEYS[1] is the namespace's meta hash, and every other key shares its hash tag.
-- ARGV[1] is the lease in ms. All times are ms on Redis's clock.
local call = redis.call
local PREFIX = string.sub(KEYS[1], 1, -5)
local LEASE = tonumber(ARGV[1])
local DAY = 86400000
local clock = call('TIME')
local NOW = clock[1] * 1000 + math.floor(clock[2] / 1000)
local TODAY = math.floor(NOW / DAY) -- in UTC, counted from 1970

-- int spells a whole number, in a third of the time that Lua's own conversion takes.
local string_format = string.format
local function int(number) return string_format('%d', number) end
local NOW_TEXT = int(NOW)

-- score_of reads a sorted set's score, if there is one. It may come as 1e+8, which the embedded Redis's tonumber refuses.
local function score_of(text) return text and text + 0 end

local meta = call('HMGET', KEYS[1], 'format', 'seq', 'dispatcher_until', 'bundles', 'has_plans', 'prices')
-- A Redis that is new, or has lost its data, must be told the queues' limits first.
if meta[1] ~= '2' and (meta[1] or SCRIPT ~= 'configure') then return redis.error_reply('FORMAT ' .. (meta[1] or 'none')) end
local namespace = {
  seq = tonumber(meta[2]) or 0, -- the last sequence number that was given out
  saved_seq = tonumber(meta[2]) or 0,
  dispatcher_live = (tonumber(meta[3]) or 0) > NOW,
  bundles = tonumber(meta[4]) or 0, -- how many the archive has
  has_plans = meta[5], -- some tenant has had one
  has_prices = meta[6] ~= '' and meta[6],
}

local function next_seq()
  namespace.seq = namespace.seq + 1
  return namespace.seq
end

-- append adds one value or two.
local function append(list, a, b)
  local size = #list
  list[size + 1] = a
  if b ~= nil then list[size + 2] = b end
end

-- call_with sends a long argument list in pieces, since unpack has a limit.
local function call_with(command, key, values)
  for first = 1, #values, 1000 do
    call(command, key, unpack(values, first, math.min(first + 999, #values)))
  end
end
