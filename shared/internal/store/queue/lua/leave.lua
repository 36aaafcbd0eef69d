#!lua flags=allow-oom
-- Takes a worker off the books, and sends the jobs that it never heard of back to their lanes.
-- In: worker, the last inbox entry that it read, and a mode:
--   idle       only if nothing new has been sent to it
--   now        whatever has been sent
--   uninvoked  only if no invocation has joined; its jobs wait ARGV[5] ms
-- Out: 1 if the worker is gone.
local Commit = require('commit')
local Retry = require('retry')
local Slots = require('slots')
local Workers = require('workers')

local id, mode = ARGV[2], ARGV[4]
local worker = Workers.load(id)
if not worker then return { 1 } end
local tickets = Workers.unread(id, ARGV[3])
if mode == 'idle' and #tickets > 0 or mode == 'uninvoked' and worker.nonce then return { 0 } end

Workers.remove(id)
for i, job_id in ipairs(Slots.preload(tickets, 1, 1)) do
  local job = Slots.holder(job_id, tickets[i])
  if job and (job.stage == 'admitted' or Workers.id_of(job.owner) == id) then
    Retry.requeue(job, 'dispatch', NOW + ARGV[5])
  elseif not job then
    Slots.drop_unrun(tickets[i])
  end
end
Commit.all()
return { 1 }
