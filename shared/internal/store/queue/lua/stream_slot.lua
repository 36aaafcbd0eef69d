-- Takes or keeps one of the limited places for an open event stream. It lapses after a lease.
-- In: the stream's id, the number of places.
-- Out: 1 if the stream has a place.
local key = PREFIX .. 'streams'
call('ZREMRANGEBYSCORE', key, '-inf', NOW)
if not call('ZSCORE', key, ARGV[2]) and call('ZCARD', key) >= tonumber(ARGV[3]) then return { 0 } end
call('ZADD', key, NOW + LEASE, ARGV[2])
call('PEXPIRE', key, LEASE)
return { 1 }
