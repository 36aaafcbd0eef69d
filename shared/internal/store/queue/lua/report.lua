#!lua
-- Stores progress and deltas of attempts that still hold their lease. A delta's id
-- is its attempt's token and its number, so one that arrives twice is refused.
-- In: for each attempt: ticket, progress or '', the number of deltas, then number,
--   text and chunk of each.
-- Out: nothing.
local i = 2
while i <= #ARGV do
  local ticket, progress, last = ARGV[i], ARGV[i + 1], i + 2 + 3 * ARGV[i + 2]
  if call('ZSCORE', PREFIX .. 'leases', ticket) then
    local id, token = string.match(ticket, '^([^:]*):(%d*)')
    if progress ~= '' then call('SET', PREFIX .. 'progress:' .. id, progress) end
    for delta = i + 3, last, 3 do
      redis.pcall('XADD', PREFIX .. 'events:' .. id, token .. '-' .. ARGV[delta], 'text', ARGV[delta + 1], 'chunk', ARGV[delta + 2])
    end
    call('PUBLISH', PREFIX .. 'events:' .. id, '')
  end
  i = last + 1
end
return {}
