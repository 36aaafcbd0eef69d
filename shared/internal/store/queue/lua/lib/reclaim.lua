-- What becomes of a job whose worker has died.
-- Any job of a shared worker may have killed it. So its jobs are suspects, which run next in small groups, and those
-- of a group that dies run alone. That finds the guilty one without an invocation for each bystander.
local Reclaim = ...
local Retry = require('retry')
local Stats = require('stats')
local Usage = require('usage')
local Workers = require('workers')

-- Groups of about the square root of the suspects take the fewest invocations. Few sizes let them fill up.
local function first_group_size(job, leases)
  if job.class == 'cpu' or leases <= 8 then return 1 end
  return leases <= 64 and 4 or 16
end

-- job takes the number of all leases, which is the most jobs that can have died together.
function Reclaim.job(job, leases, message)
  Stats.count(job.queue, 'reclaimed', 1)
  if job.stage == 'admitted' then
    job.misses = (job.misses or 0) + 1
    return Retry.requeue(job)
  end
  Usage.bill(job, 0)
  -- The first death is free, and only a job that died alone loses its last attempt.
  local first = not (job.group_size or job.died_once)
  local free = first or job.group_size ~= 1 and (job.spent or 0) + 1 >= job.max_attempts
  -- A shared process runs its groups one after another. That is too slow for what is mostly a restart.
  if first and leases > 1 and Workers.shares_process(job.owner) then
    job.died_once = true
  else
    job.group_size = job.group_size and 1 or first_group_size(job, leases)
  end
  Retry.fail_attempt(job, { code = 'worker_lost', message = message or 'the worker stopped renewing its lease', unknown = true, free = free })
end
