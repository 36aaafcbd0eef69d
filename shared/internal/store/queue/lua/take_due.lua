#!lua flags=allow-oom
-- Takes work that Go must do from a set that is scored by time. What is not reported done comes up again.
-- In: the set, the most to give, ms until they are given again.
-- Out: the members that are due.
local Due = require('due')

local members = Due.members(ARGV[2], ARGV[3])
for _, member in ipairs(members) do
  call('ZADD', PREFIX .. ARGV[2], NOW + ARGV[4], member)
end
return members
