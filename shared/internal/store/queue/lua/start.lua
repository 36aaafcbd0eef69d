#!lua flags=allow-oom
-- Starts attempts. Only the current ticket can, and only for one owner.
-- In: owner (the worker, a space, its request id), the last inbox entry it read, then tickets.
-- Out: for each ticket, the job's state, or '' if it must not run.
local Attempts = require('attempts')
local Commit = require('commit')
local Faults = require('faults')
local Job = require('job')
local Slots = require('slots')
local Workers = require('workers')

local OWNER, FIRST = ARGV[2], 4

local ids, started, leases, expires = Slots.preload(ARGV, FIRST, 1), {}, {}, int(NOW + LEASE)
for i = 1, #ids do
  local ticket = ARGV[FIRST + i - 1]
  started[i] = Faults.guard(ids[i], Attempts.begin, ids[i], ticket, OWNER) or false
  if started[i] then append(leases, expires, ticket) end
end
call_with('ZADD', PREFIX .. 'leases', leases)
call('XTRIM', Workers.inbox(Workers.id_of(OWNER)), 'MINID', ARGV[3])
Commit.all()
for i, job in ipairs(started) do
  started[i] = job and (job.text or Job.text(job)) or ''
end
return started
