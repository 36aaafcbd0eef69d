#!lua flags=allow-oom
-- Takes or keeps one of the limited slots for an open stream. It lapses after a lease.
-- In: the stream's id, the number of slots, the lease in ms.
-- Out: 1 if the stream has a slot.
local key, stream, slots, lease = KEYS[1], ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
redis.call('ZREMRANGEBYSCORE', key, '-inf', now)
if not redis.call('ZSCORE', key, stream) and redis.call('ZCARD', key) >= slots then return 0 end
redis.call('ZADD', key, now + lease, stream)
redis.call('PEXPIRE', key, lease)
return 1
