#!lua flags=allow-oom
-- Stops every write to a namespace. Sluice's scripts refuse a format that they do not
-- know. API keys and secrets are written without those, so each of their hashes is put
-- aside, and a value of the wrong type stands in its place.
-- In: the keys that Namespace.run lists; '1' to close although jobs are under way.
-- Out: 1 if it is closed, 0 if jobs are under way.
local format = redis.call('HGET', KEYS[1], 'format')
if format == 'moved' then return 1 end
if ARGV[1] ~= '1' and redis.call('EXISTS', KEYS[2], KEYS[3], KEYS[4]) > 0 then return 0 end
redis.call('HSET', KEYS[1], 'format', 'moved', 'format_before', format or '2')
for i = 5, #KEYS, 2 do
  if redis.call('EXISTS', KEYS[i]) == 1 then redis.call('RENAME', KEYS[i], KEYS[i + 1]) end
  redis.call('SET', KEYS[i], 'moved')
end
return 1
