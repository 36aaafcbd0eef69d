#!lua flags=allow-oom
-- Extends leases. One that has expired but has not been reclaimed is still good.
-- In: worker, its credit and byte credit, then tickets.
-- Out: 1 if the worker is still on the books, then the tickets that are no longer its own.
local Workers = require('workers')

local worker = Workers.hear(ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4]))
if worker then Workers.save(worker, NOW + LEASE) end
local reply, leases = { worker and 1 or 0 }, {}
for i = 5, #ARGV do
  if call('ZSCORE', PREFIX .. 'leases', ARGV[i]) then
    append(leases, NOW + LEASE, ARGV[i])
  else
    append(reply, ARGV[i])
  end
end
call_with('ZADD', PREFIX .. 'leases', leases)
return reply
