-- The job indexes. Each is a sorted set with a section for each stage, in which jobs stand by their
-- position. So one set is the lanes, the slots, the counts and the lists, and none can drift from another.
local Index = ...

-- A score is section * SECTION + position. The stage in_lane has the sections 0 to 2, one for each priority.
Index.SECTION = 1e13
Index.SECTIONS = { suspended = -1, in_lane = 0, held = 3, admitted = 4, running = 5, done = 6, failed = 7, cancelled = 8 }

-- The bounds of the sections that are read together.
Index.LANES = { '0', '(3e13' }
Index.BACKLOG = { '0', '(5e13' }
Index.QUEUED = { '-1e13', '(5e13' }
Index.UNFINISHED = { '-1e13', '(6e13' }
Index.SLOTS = { '4e13', '(6e13' }

function Index.of_queue(queue) return PREFIX .. 'jobs:' .. queue end
function Index.of_tenant(queue, tenant) return PREFIX .. 'jobs:' .. queue .. ':' .. tenant end
function Index.of_batch(id) return PREFIX .. 'lines:' .. id end
function Index.of_cause(queue, code) return PREFIX .. 'cause:' .. queue .. ':' .. code end

function Index.bounds(section) return { int(section) .. 'e13', '(' .. int(section + 1) .. 'e13' } end
function Index.count(index, bounds) return call('ZCOUNT', index, bounds[1], bounds[2]) end
function Index.first(index, bounds, most) return call('ZRANGEBYSCORE', index, bounds[1], bounds[2], 'LIMIT', '0', int(most)) end
