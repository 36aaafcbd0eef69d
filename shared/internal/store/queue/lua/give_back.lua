#!lua flags=allow-oom
-- Sends back to their lanes the jobs that a remote claim has got and cannot pass on.
-- In: tickets.
-- Out: nothing.
local Commit = require('commit')
local Faults = require('faults')
local Retry = require('retry')
local Slots = require('slots')

for i, id in ipairs(Slots.preload(ARGV, 2, 1)) do
  local job = Slots.holder(id, ARGV[i + 1])
  if job and job.stage == 'admitted' then Faults.guard(id, Retry.give_back, job) end
end
Commit.all()
return {}
