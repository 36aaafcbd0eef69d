-- Takes a worker off the books, and sends the jobs that it never started back to their lanes.
-- In: worker, the last inbox entry that it read, and a mode:
--   idle       only if nothing new has been sent to it
--   now        whatever has been sent
--   uninvoked  only if no invocation has joined; its jobs wait ARGV[5] ms
-- Out: 1 if the worker is gone.
local id, mode = ARGV[2], ARGV[4]
local worker = Workers.load(id)
if not worker then return { 1 } end
local tickets = Workers.unread(id, ARGV[3])
if mode == 'idle' and #tickets > 0 or mode == 'uninvoked' and worker.nonce then return { 0 } end

Workers.remove(id)
Life.preload(tickets, 1, 1)
for _, ticket in ipairs(tickets) do
  local job = Life.holder(ticket)
  if job and job.place == ADMITTED then
    Life.requeue(job, 'dispatch', NOW + ARGV[5])
  elseif not job then
    Life.end_lease(ticket)
  end
end
commit()
return { 1 }
