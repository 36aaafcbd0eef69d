#!lua flags=allow-oom
-- Replaces a job's input, unless it already has this version of it or a later one.
-- In: id, the version, the new request, the size of its input if that is in the blob store or else 0,
--   and the job's blob folder and the one reserved for the input, or '' for each.
-- Out: ok or a refusal, and its detail.
local Commit = require('commit')
local Fields = require('fields')
local Record = require('record')
local View = require('view')

local VERSION, RESERVED = tonumber(ARGV[3]), ARGV[7]
local job, bundle = View.find(ARGV[2], '')
if job and VERSION > (job.input_version or 0) then
  local spec = Fields.decode(string.match(call('GET', PREFIX .. 'request:' .. job.id) or '', '^[^\n]*'))
  if spec and spec.input_blob then
    -- An attempt that has just started may be about to read it.
    call('ZADD', PREFIX .. 'trash', job.stage == 'running' and NOW + LEASE or NOW, string.match(spec.input_blob, '^.*/'))
  end
  if RESERVED ~= '' then
    call('ZREM', PREFIX .. 'trash', RESERVED)
    job.folder = ARGV[6]
  end
  job.input_version, job.bytes = VERSION, ARGV[5] ~= '0' and tonumber(ARGV[5])
  Record.write(job, 'request', ARGV[4])
  Record.save(job)
end
Commit.all()
return bundle and { 'archived', bundle.id } or { job and 'ok' or 'not_found' }
