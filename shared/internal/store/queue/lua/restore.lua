#!lua flags=allow-oom
-- Brings a bundle's jobs back into Redis, and has its blob deleted. With no jobs, it forgets a bundle whose blob is lost.
-- In: the bundle's id, then for each job: id, state, request, result, progress, replay and steps, or '' for those it lacks.
-- Out: 1 if the bundle was still there.
local Archive = require('archive')
local Batches = require('batches')
local Chores = require('chores')
local Commit = require('commit')
local Job = require('job')
local Pins = require('pins')
local Record = require('record')
local Retention = require('retention')
local Steps = require('steps')

local PARTS = { 'request', 'result', 'progress', 'replay' }
local bundle = Archive.load(ARGV[2])
if not bundle then
  call('ZREM', PREFIX .. 'bundles_due', ARGV[2])
  return { 0 }
end

for i = 3, #ARGV, 3 + #PARTS do
  local job = Job.parse(ARGV[i], ARGV[i + 1])
  for offset, part in ipairs(PARTS) do
    if ARGV[i + 1 + offset] ~= '' then Record.write(job, part, ARGV[i + 1 + offset]) end
  end
  local steps = ARGV[i + 2 + #PARTS]
  if steps ~= '' then call_with('HSET', Steps.key(job.id), cjson.decode(steps)) end
  Archive.remove_name(job.id)
  if job.dedupe and Archive.remove_name(Archive.key_name(job.dedupe), bundle) then call('SET', PREFIX .. 'dedupe:' .. job.dedupe, job.id) end
  if job.stage == 'failed' then Retention.index_cause(job) end
  -- It could not be told of dependants that came meanwhile, nor of the end of its batch.
  if Pins.exist(job.id) then job.has_dependants = true end
  if job.batch and not Batches.load(job.batch) then job.batch = nil end
  job.moved, job.retime = true, true
  Record.save(job)
end
Archive.remove(bundle)
if bundle.stage == 'failed' then Retention.review_cause(bundle.queue, bundle.code) end
Chores.wake(bundle)
Commit.all()
return { 1 }
