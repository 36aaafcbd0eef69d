#!lua flags=allow-oom
-- Cancels some of the unfinished jobs that need a file, and erases it once none is left.
-- In: tenant, id.
-- Out: not_found, more (call again) or ok.
local Commit = require('commit')
local Endings = require('endings')
local Files = require('files')
local Life = require('life')
local Pins = require('pins')
local Record = require('record')

local id, LIMIT = ARGV[3], 100
local file = Files.load(id, ARGV[2])
if not file then return { 'not_found' } end
local holders = call('ZRANGE', Pins.key(id), 0, LIMIT - 1)
for _, holder in ipairs(holders) do
  local job = Record.load(holder)
  if job and not Life.FINAL[job.stage] then Endings.stop(job, 'cancelled', 'source_deleted', 'the file ' .. id .. ' was deleted') end
  call('ZREM', Pins.key(id), holder)
end
if #holders < LIMIT then Files.erase(id, file) end
Commit.all()
return { #holders < LIMIT and 'ok' or 'more' }
