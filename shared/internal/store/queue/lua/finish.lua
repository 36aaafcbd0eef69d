-- Ends attempts. A stale ticket changes nothing, except that its blobs go to the trash.
-- In: owner, its credit, then for each attempt: ticket, details as JSON or '', and the
--   lines to add to the record if it succeeded. Details hold a failure (see
--   Life.fail_attempt), usage, and the folders of its blobs.
-- Out: for each attempt, 1 if its outcome counted now or in an earlier send.
local OWNER, FIRST, STRIDE = ARGV[2], 4, 3
local NO_DETAILS, replies = {}, {}

local function finish(job, details, result)
  -- A failover may have lost the start, but the work was done and must not be done again.
  if job.place == ADMITTED then Life.run(job, OWNER) end
  Stats.observe(job.queue, 'run', NOW - job.started)
  if details.usage then Stats.use(job, details.usage) end
  if details.code then return Life.fail_attempt(job, details) end
  local queue = Queues.load(job.queue)
  if queue.failures then Circuit.hear_success(queue, job) end
  job.body = job.body .. result
  if details.folder then job.more.folder = details.folder end
  Life.finalize(job, DONE)
end

Life.preload(ARGV, FIRST, STRIDE)
for i = FIRST, #ARGV, STRIDE do
  local ticket, details = ARGV[i], ARGV[i + 1] ~= '' and cjson.decode(ARGV[i + 1]) or NO_DETAILS
  local job = Life.holder(ticket)
  local counted = job and (job.place == ADMITTED or job.owner == OWNER)
  if counted then
    finish(job, details, ARGV[i + 2])
  else
    local id, token = string.match(ticket, '^([^|]*)|(%d*)')
    job = Record.load(id)
    counted = job and job.place == DONE and job.token == token and job.owner == OWNER
  end
  if details.reserved and counted and job.place == DONE then
    call('ZREM', PREFIX .. 'trash', details.reserved)
  elseif details.reserved then
    call('ZADD', PREFIX .. 'trash', NOW, details.reserved)
  end
  replies[#replies + 1] = counted and 1 or 0
end
Workers.hear(string.match(OWNER, '^%S*'), tonumber(ARGV[3]))
commit()
return replies
