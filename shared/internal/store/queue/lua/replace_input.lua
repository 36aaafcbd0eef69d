#!lua flags=allow-oom
-- Replaces a job's input, unless it already has this version of it or a later one.
-- In: id, the version, the new request, the size of its input if that is in the blob store or else 0,
--   and the job's blob folder and the one reserved for the input, or '' for each.
-- Out: ok or a refusal, and its detail.
local Commit = require('commit')
local Inputs = require('inputs')
local View = require('view')

local VERSION, RESERVED = tonumber(ARGV[3]), ARGV[7]
local job, bundle = View.find(ARGV[2], '')
if job and VERSION > (job.input_version or 0) then
  job.input_version = VERSION
  Inputs.replace(job, ARGV[4], ARGV[5] ~= '0' and tonumber(ARGV[5]), ARGV[6], RESERVED ~= '' and RESERVED)
end
Commit.all()
return bundle and { 'archived', bundle.id } or { job and 'ok' or 'not_found' }
