#!lua flags=allow-oom
-- Puts a finished job's replay in the place of its stream, unless it has been retried since that was read.
-- In: id, the id of the last delta read or '' for none, the replay, and the job's blob folder
--   and the one reserved for the replay, or '' for each.
-- Out: nothing.
local Commit = require('commit')
local Life = require('life')
local Record = require('record')

local ID, LAST, RESERVED = ARGV[2], ARGV[3], ARGV[6]
local job, events = Record.load(ID), PREFIX .. 'events:' .. ID
local has_stream = job and Life.FINAL[job.stage] and call('EXISTS', events) == 1
if has_stream and (LAST == '' or #call('XRANGE', events, LAST, LAST) == 0 or #call('XRANGE', events, '(' .. LAST, '+', 'COUNT', 1) > 0) then
  return {}
end

call('ZREM', PREFIX .. 'unpacked', ID)
if not has_stream then return {} end
call('UNLINK', events)
call('SET', PREFIX .. 'replay:' .. ID, ARGV[4])
if RESERVED ~= '' then
  call('ZREM', PREFIX .. 'trash', RESERVED)
  job.folder = ARGV[5]
  Record.save(job)
end
Commit.all()
return {}
