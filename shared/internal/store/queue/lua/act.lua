-- Cancels, retries or deletes jobs.
-- In: the action, tenant, this call's id, then ids.
-- Out: {status, detail, view} for each id. A status is ok, or a refusal.
local ACTION, TENANT, CALL = ARGV[2], ARGV[3], ARGV[4]
local actions = {}

function actions.cancel(job)
  if job.place == DONE or job.place == FAILED then return 'wrong_state', Life.state(job) end
  if job.place < DONE then Life.stop(job, CANCELLED, 'cancelled', 'the job was cancelled') end
  job.more.blocked = nil -- Cancelled by hand, it must not come back with its parent.
  Record.save(job)
end

function actions.retry(job)
  if job.more.retried_by == CALL then return end
  if job.place <= DONE then return 'wrong_state', Life.state(job) or job.place == RUNNING and 'running' or 'queued' end
  if job.kind == '' then return 'not_retryable', 'its record was lost' end
  if job.more.loads then return 'not_retryable', 'it loads a batch that has ended: submit the batch again' end
  if Batches.is_cancelled(job) then return 'not_retryable', 'its batch was cancelled' end
  local blocker, state = Dependencies.blocker(job)
  if blocker then return 'not_retryable', 'it comes after ' .. blocker .. ', which is ' .. state .. ': retry that first' end
  job.more.retried_by = CALL
  Life.revive(job)
end

actions.delete = Retention.delete

local ids, replies = { unpack(ARGV, 5) }, {}
Record.preload(ids)
for i, id in ipairs(ids) do
  local job, status, detail = Record.visible(id, TENANT), 'not_found', nil
  if job then status, detail = actions[ACTION](job) end
  replies[i] = { status or 'ok', detail or '' }
end
commit()
local only = #ids == 1 and replies[1][1] == 'ok' and Record.load(ids[1])
if only then replies[1][3] = view(only) end
return replies
