-- Starts attempts. Only the current token can, and only for one owner.
-- In: owner (the worker, a space, its request id), the last inbox entry it read, then tickets.
-- Out: for each ticket, the job's record, or '' if it must not run.
local OWNER, FIRST = ARGV[2], 4
local records, leases, expires = {}, {}, int(NOW + LEASE)

local function start(ticket)
  local job = Life.holder(ticket)
  if not job then return Life.end_lease(ticket) end
  if job.place == RUNNING then return job.owner == OWNER and job end
  if Life.deadline(job) <= NOW then return Life.miss_deadline(job) end
  if job.more.batch and Batches.stop_if_cancelled(job) then return end
  local queue = Queues.load(job.queue)
  if queue.paused or (queue.cool_until or queue.probe_at) and Circuit.bars(queue, job) then return Life.requeue(job) end
  Life.run(job, OWNER)
  return job
end

Life.preload(ARGV, FIRST, 1)
local started = {}
for i = FIRST, #ARGV do
  started[i] = start(ARGV[i])
  if started[i] then append(leases, expires, ARGV[i]) end
end
call_with('ZADD', PREFIX .. 'leases', leases)
call('XTRIM', inbox_key(string.match(OWNER, '^%S*')), 'MINID', ARGV[3])
commit()
for i = FIRST, #ARGV do
  records[#records + 1] = started[i] and (started[i].text or Record.text(started[i])) or ''
end
return records
