-- Everything that time alone sets off, a bounded piece of each.
-- In: the dispatcher's id, or '' for the reaper. Ids sort by when they were made.
-- Out: ids of reclaimed jobs, ms until there is more to do, ms of grace left, 1 if a newer
--   dispatcher is live, 1 if there is trash to empty, 1 if a schedule is due.
local DISPATCHER, LIMIT, MINUTES_KEPT = ARGV[2], 100, 1441
local state = call('HMGET', KEYS[1], 'swept_at', 'grace_until', 'newest', 'newest_until', 'sampled_minute')
local grace_until, reclaimed, superseded, behind = tonumber(state[2]) or 0, {}, false, false

local function due_now(name)
  local members = due(name, LIMIT)
  behind = behind or #members == LIMIT
  return members
end

local function check_in()
  -- If nobody could sweep, the workers may not have been able to renew either.
  if NOW - (tonumber(state[1]) or NOW) > max(LEASE / 3, 500) then grace_until = NOW + LEASE end
  call('HSET', KEYS[1], 'swept_at', NOW, 'grace_until', grace_until, DISPATCHER == '' and 'reaper_at' or 'dispatcher_at', NOW)
  if DISPATCHER == '' then return end
  local live_until = NOW + max(floor(LEASE / 5), 1000)
  dispatcher_live = true
  superseded = state[3] and state[3] > DISPATCHER and tonumber(state[4]) > NOW
  call('HSET', KEYS[1], 'dispatcher_until', live_until)
  if not superseded then call('HSET', KEYS[1], 'newest', DISPATCHER, 'newest_until', live_until) end
end

-- An item whose dispatcher still lives loses nothing by this: its claim takes it from ready.
local function return_unclaimed()
  for _ = 1, LIMIT do
    if not call('LMOVE', PREFIX .. 'processing', PREFIX .. 'ready', 'RIGHT', 'LEFT') then return end
  end
end

local function reclaim(ticket)
  Life.end_lease(ticket)
  local job = Life.holder(ticket)
  if not job then return end
  append(reclaimed, job.id)
  Stats.count(job.queue, 'reclaimed', 1)
  if job.place == ADMITTED then
    Life.requeue(job)
    job.more.misses = (job.more.misses or 0) + 1
  else
    -- Any job of a shared worker may have killed it. Each runs alone from now on,
    -- so that the guilty one spends only its own attempts.
    Life.fail_attempt(job, { code = 'worker_lost', message = 'the worker stopped renewing its lease', unknown = true, free = not job.more.solo, solo = true })
  end
end

local function fire_timer(id)
  local job = Record.load(id) or Life.salvage(id)
  if job and job.place < DONE then Life.on_timer(job) else call('ZREM', PREFIX .. 'timers', id) end
end

-- sample keeps each queue's totals once a minute, for charts.
local function sample(names)
  local minute = floor(NOW / 60000)
  if tonumber(state[5]) == minute then return end
  call('HSET', KEYS[1], 'sampled_minute', minute)
  for _, name in ipairs(names) do
    local totals, key = call('HMGET', PREFIX .. 'stats:' .. name, 'done', 'failed'), PREFIX .. 'samples:' .. name
    call('RPUSH', key, table.concat({ int(minute), totals[1] or '0', totals[2] or '0', int(count(queue_index(name), HIGH, ADMITTED)) }, ' '))
    call('LTRIM', key, -MINUTES_KEPT, -1)
  end
end

local names = Queues.names()
check_in()
sample(names)
return_unclaimed()
if NOW >= grace_until then
  for _, id in ipairs(due_now('workers')) do Workers.remove(id) end
  for _, ticket in ipairs(due_now('leases')) do reclaim(ticket) end
end
for _, id in ipairs(due_now('timers')) do fire_timer(id) end
Record.flush()
for _, id in ipairs(due_now('expiries')) do Retention.expire(id) end
Notify.send_alert()
Chores.resume()
-- Begin with another queue each time, or a busy one could use up every budget.
for i = 1, #names do
  local name = names[(i + NOW) % #names + 1]
  Admit.unpark_freed(Queues.load(name))
  Admit.touch(name)
end
commit()

local next_timer = tonumber(call('ZRANGE', PREFIX .. 'timers', 0, 0, 'WITHSCORES')[2]) or math.huge
local wake_at = (behind or Chores.out_of_budget()) and NOW or min(Admit.wake_at(), next_timer, NOW + 60000)
local grace_left = call('EXISTS', PREFIX .. 'leases') == 1 and max(0, grace_until - NOW) or 0
return { reclaimed, max(0, wake_at - NOW), grace_left, superseded and 1 or 0, #due('trash', 1), #due('schedules', 1) }
