#!lua flags=allow-oom
-- Swaps the totals that the reaper last reported. It runs in a full Redis, whose alarm depends on it.
-- In: pairs of a queue's name and its totals.
-- Out: the totals that each replaces, or ''.
local key, before = PREFIX .. 'reported', {}
for i = 2, #ARGV, 2 do
  append(before, call('HGET', key, ARGV[i]) or '')
  call('HSET', key, ARGV[i], ARGV[i + 1])
end
return before
