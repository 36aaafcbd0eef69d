#!lua flags=allow-oom
-- Reserves a folder for a remote attempt's blobs, as reserve.lua does, but only while its lease lasts.
-- In: ticket, the job's folder, the attempt's, ms until that is deleted, and the key of the file that it saves or ''.
-- Out: 1 if the lease lasts.
local Commit = require('commit')
local Record = require('record')
local Slots = require('slots')

local job = Slots.holder(Slots.preload(ARGV, 2, #ARGV)[1], ARGV[2])
if job then
  call('ZADD', PREFIX .. 'trash', NOW + ARGV[5], ARGV[4])
  job.folder = ARGV[3]
  if ARGV[6] ~= '' then job.saved = ARGV[6] end
  Record.save(job)
end
Commit.all()
return { job and 1 or 0 }
