-- The suspects (see reclaim.lua) that run in processes which many jobs share. A Lambda invocation keeps a group
-- apart by having no other job. Such a process cannot, so it runs only one group's worth of suspects at a time.
local Suspects = ...

local KEY, pruned = PREFIX .. 'suspects', false

-- share is how much of a group a suspect takes up. The sizes are powers of two, so the sums are exact.
local function share(ticket) return 1 / string.match(ticket, '^[^:]*:%d+:%a+(%d+)') end

-- prune drops those whose job was lost, and could not say that it had ended.
local function prune()
  if pruned then return end
  pruned = true
  local entries = call('HGETALL', KEY)
  for i = 1, #entries, 2 do
    if not call('ZSCORE', PREFIX .. 'leases', entries[i]) then call('HDEL', KEY, entries[i]) end
  end
end

function Suspects.has_room(process, group_size)
  prune()
  local entries, taken = call('HGETALL', KEY), 1 / group_size
  for i = 1, #entries, 2 do
    if entries[i + 1] == process then taken = taken + share(entries[i]) end
  end
  return taken <= 1
end

function Suspects.add(process, ticket) call('HSET', KEY, ticket, process) end
function Suspects.remove(ticket) call('HDEL', KEY, ticket) end
