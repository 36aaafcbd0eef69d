-- Reads a job and its deltas at one moment.
-- In: tenant, id, the last delta that the reader has, the most to give.
-- Out: nothing for an unknown job; else its view, the id of its first delta or '', and the deltas.
local job = Record.visible(ARGV[3], ARGV[2])
commit()
if not job then return {} end
local key = PREFIX .. 'events:' .. job.id
local first = call('XRANGE', key, '-', '+', 'COUNT', 1)[1]
return { view(job), first and first[1] or '', call('XRANGE', key, '(' .. ARGV[4], '+', 'COUNT', ARGV[5]) }
