-- Reads jobs. It writes only to fail a job whose record it finds corrupt.
-- In: the tenant whose jobs the caller sees ('' for all), then ids.
-- Out: for each id, the job's view, or nothing.
local ids, jobs, views = { unpack(ARGV, 3) }, {}, {}
Record.preload(ids)
for i, id in ipairs(ids) do jobs[i] = Record.visible(id, ARGV[2]) end
commit()
for i = 1, #ids do views[i] = jobs[i] and view(jobs[i]) or {} end
return views
