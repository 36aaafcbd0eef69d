-- Counts in a hash, which keeps no field for one that is back at zero.
local Tallies = ...

function Tallies.get(key, field) return tonumber(call('HGET', key, field) or '') or 0 end

function Tallies.add(key, field, amount)
  if call('HINCRBY', key, field, int(amount)) <= 0 then call('HDEL', key, field) end
end
