#!lua flags=allow-oom
-- Keeps a standing worker on the books. It lives long enough to be taken for dead or to see
-- Redis lose writes, so what it has been given is worked out afresh each time.
-- In: worker, class, kinds, its process's name, its configuration's digest, the last inbox entry that
--   it read, then its credit and what it has read so far, in jobs and then in bytes.
-- Out: nothing.
local Commit = require('commit')
local Roll = require('roll')
local Takers = require('takers')
local Workers = require('workers')

local ID, KINDS, PROCESS = ARGV[2], ARGV[4], ARGV[5]

if not Workers.load(ID) then
  local new = Workers.new({ id = ID, class = ARGV[3], kinds = KINDS, process = PROCESS, digest = ARGV[6], credit = 0, byte_credit = 0 })
  Workers.join(new, PROCESS, NOW + Takers.FOREVER)
end
local worker = Workers.hear(ID, ARGV[8] + 0, ARGV[10] + 0)
worker.given, worker.given_bytes = ARGV[9] + 0, ARGV[11] + 0
for _, ticket in ipairs(Workers.unread(ID, ARGV[7])) do
  worker.given, worker.given_bytes = worker.given + 1, worker.given_bytes + string.match(ticket, '%d+$')
end
Workers.save(worker, NOW + LEASE)
Roll.sign(PROCESS, KINDS, LEASE)
Takers.call_up(worker)
Commit.all()
return {}
