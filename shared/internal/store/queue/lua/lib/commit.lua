local function used(library) return not unused[library] end

-- commit ends every script that changes jobs: it follows up what the changes set
-- off, each within its own budget, and writes everything out.
local function commit()
  repeat
    Record.flush()
  until not (used(Chores) and Chores.run_next() or used(Batches) and Batches.settle_next() or used(Admit) and Admit.run_next())
  Life.flush()
  if used(Admit) then Admit.flush() end
  if used(Retention) then Retention.flush() end
  if used(Queues) then Queues.flush() end
  Stats.flush()
  if last_seq ~= tonumber(meta[2]) then call('HSET', KEYS[1], 'seq', int(last_seq)) end
end

-- view is a job as Go reads it. Call it after commit.
local function view(job)
  local reason, ends, ahead
  if job.place < RUNNING then reason, ends, ahead = Admit.waiting(job) end
  local progress = job.started ~= '' and call('GET', PREFIX .. 'progress:' .. job.id)
  return { job.id, Record.text(job), reason or '', ends or 0, ahead or -1, progress or '' }
end
