#!lua flags=allow-oom
-- Takes or keeps one of the limited slots for an open request. It lapses after a lease.
-- KEYS are the sets of slots that it needs one of each of.
-- In: the request's id, the lease in ms, then each set's number of slots.
-- Out: 0 if the request has its slots, or else which of the sets is full.
local request, lease = ARGV[1], tonumber(ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
for i, key in ipairs(KEYS) do
  redis.call('ZREMRANGEBYSCORE', key, '-inf', now)
  if not redis.call('ZSCORE', key, request) and redis.call('ZCARD', key) >= tonumber(ARGV[i + 2]) then return i end
end
for _, key in ipairs(KEYS) do
  redis.call('ZADD', key, now + lease, request)
  redis.call('PEXPIRE', key, lease)
end
return 0
