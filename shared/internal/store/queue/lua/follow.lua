#!lua flags=allow-oom
-- Reads a job and its deltas at one moment, and has its moves published from now on.
-- In: tenant, id, the last delta that the reader has, the most to give.
-- Out: what get.lua gives for the job, the id of its first delta or '', the deltas, and its replay or ''.
local Commit = require('commit')
local Life = require('life')
local Record = require('record')
local View = require('view')

local job, bundle = View.find(ARGV[3], ARGV[2])
if job and not job.followed and not Life.FINAL[job.stage] then
  job.followed = true
  Record.save(job)
end
Commit.all()
if not job then return { bundle and bundle.folder or '' } end
if ARGV[5] == '0' then return { View.of(job) } end
local key = PREFIX .. 'events:' .. job.id
local first = call('XRANGE', key, '-', '+', 'COUNT', 1)[1]
if not first then return { View.of(job), '', {}, Life.FINAL[job.stage] and call('GET', PREFIX .. 'replay:' .. job.id) or '' } end
return { View.of(job), first[1], call('XRANGE', key, '(' .. ARGV[4], '+', 'COUNT', ARGV[5]) }
