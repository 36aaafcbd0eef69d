-- Extends leases. One that has expired but has not been reclaimed is still good.
-- In: worker, its credit, then tickets.
-- Out: 1 if the worker is still on the books, then the tickets that are no longer its own.
local reply, leases = { Workers.hear(ARGV[2], tonumber(ARGV[3])) and 1 or 0 }, {}
for i = 4, #ARGV do
  if call('ZSCORE', PREFIX .. 'leases', ARGV[i]) then append(leases, NOW + LEASE, ARGV[i]) else append(reply, ARGV[i]) end
end
call_with('ZADD', PREFIX .. 'leases', leases)
return reply
