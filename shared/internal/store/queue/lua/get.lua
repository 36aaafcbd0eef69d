#!lua flags=allow-oom
-- Reads jobs. It writes only to fail a job whose record it finds corrupt.
-- In: the tenant whose jobs the caller sees ('' for all), then ids.
-- Out: for each id, the job's view, or the folder of the bundle that has it, or ''.
local Commit = require('commit')
local Record = require('record')
local View = require('view')

local ids, jobs, replies = { unpack(ARGV, 3) }, {}, {}
Record.preload(ids)
for i, id in ipairs(ids) do
  local job, bundle = View.find(id, ARGV[2])
  jobs[i], replies[i] = job, bundle and bundle.folder or ''
end
Commit.all()
for i, job in ipairs(jobs) do
  if job then replies[i] = View.of(job) end
end
return replies
