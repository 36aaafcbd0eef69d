-- Sorted sets that are scored by time.
local Due = ...

-- members gives up to limit of those whose time has come.
function Due.members(name, limit) return call('ZRANGEBYSCORE', PREFIX .. name, '-inf', NOW_TEXT, 'LIMIT', 0, limit) end
