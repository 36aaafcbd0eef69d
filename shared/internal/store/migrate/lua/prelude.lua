-- The migrations share no code with the queue's scripts, which go on changing.
-- KEYS[1] is the namespace's meta hash. ARGV[1] is the lease in ms.
local call = redis.call
local PREFIX = string.sub(KEYS[1], 1, -5)
local LEASE = tonumber(ARGV[1])
local clock = call('TIME')
local NOW = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function int(number) return string.format('%d', number) end
