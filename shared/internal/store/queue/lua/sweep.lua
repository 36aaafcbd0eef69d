#!lua flags=allow-oom
-- Everything that time alone sets off, a bounded piece of each.
-- In: the dispatcher's id, '0' for a standing worker in its place, or '' for the reaper. Ids sort by when they were made.
-- Out: ids of reclaimed jobs, ms until there is more to do, ms of grace left, 1 if a newer dispatcher
--   is live, and 1 each if there is trash to empty, a schedule due, a stream to pack, a bundle to restore.
--   Then the scripts' errors that are yet to be logged, and 1 if jobs wait in side lanes.
local Admit = require('admit')
local Batches = require('batches')
local Carried = require('carried')
local Chores = require('chores')
local Circuit = require('circuit')
local Commit = require('commit')
local Due = require('due')
local Endings = require('endings')
local Fallback = require('fallback')
local Faults = require('faults')
local Files = require('files')
local Lanes = require('lanes')
local Life = require('life')
local Notify = require('notify')
local Overflow = require('overflow')
local Queues = require('queues')
local Quotas = require('quotas')
local Reclaim = require('reclaim')
local Record = require('record')
local Repair = require('repair')
local Retention = require('retention')
local Roll = require('roll')
local Samples = require('samples')
local Slots = require('slots')
local Spans = require('spans')
local Suspension = require('suspension')
local Unfunded = require('unfunded')
local Usage = require('usage')
local Workers = require('workers')

local DISPATCHER, LIMIT, TIMERS = ARGV[2], 100, PREFIX .. 'timers'
local state = call('HMGET', KEYS[1], 'swept_at', 'grace_until', 'newest', 'newest_until')
local grace_until, reclaimed, superseded, behind = tonumber(state[2]) or 0, {}, false, false

local function due_now(name)
  local members = Due.members(name, LIMIT)
  behind = behind or #members == LIMIT
  return members
end

local function check_in()
  -- If nobody could sweep, the workers may not have been able to renew either.
  if NOW - (tonumber(state[1]) or NOW) > math.max(LEASE / 3, 500) then grace_until = NOW + LEASE end
  call('HSET', KEYS[1], 'swept_at', NOW, 'grace_until', grace_until)
  -- A stand-in launches no worker, so it must not silence the alarm.
  if DISPATCHER ~= '0' then call('HSET', KEYS[1], DISPATCHER == '' and 'reaper_at' or 'dispatcher_at', NOW) end
  if DISPATCHER == '' then return end
  local live_until = NOW + math.max(math.floor(LEASE / 5), 1000)
  namespace.dispatcher_live = true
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

local function reclaim(id, ticket, leases)
  Slots.end_lease(ticket)
  local job = Slots.holder(id, ticket)
  if not job then return end
  append(reclaimed, id)
  if job.traced and job.stage == 'running' then Spans.cut_short(job, 'worker_lost') end
  Reclaim.job(job, leases)
end

local function wake(job)
  if Life.deadline(job) <= NOW then
    Endings.miss_deadline(job)
  elseif (job.abandon_at or math.huge) <= NOW then
    Endings.cancel(job, 'its client left')
  elseif Fallback.moves_on_at(job) <= NOW and not (Quotas.is_used_up(job.tenant) or Quotas.aside_until(job.queue, job.tenant)) then
    Fallback.move_on(job)
  elseif Fallback.moves_on_at(job) <= NOW then
    job.step_since, job.retime = NOW, true -- The next provider would have it wait just the same.
    Record.save(job)
  elseif job.stage == 'held' then
    local may_leave = job.route and job.failed_seq and Circuit.over(Queues.load(job.queue), job.tenant)
    if not (may_leave and Fallback.move_on(job)) then Life.advance(job) end
  else
    if job.awaits then
      Suspension.review(job)
    elseif job.stage == 'suspended' then
      Carried.time_out(job)
    end
    job.retime = true
    Record.save(job)
  end
end

-- An unfinished job has one timer, for whatever comes next. Any other timer is an expiry.
local function fire_timer(id)
  call('ZREM', TIMERS, id)
  if Files.is_file(id) then return Retention.expire_file(id) end
  if Batches.is_batch(id) then return Retention.expire_batch(id) end
  local job = Record.load(id)
  if not job then return Repair.salvage(id) end
  if Life.FINAL[job.stage] then
    Retention.expire_job(job)
  else
    wake(job)
  end
end

local names = Queues.names()
check_in()
Samples.take(names, tonumber(state[1]) or 0)
return_unclaimed()
if call('EXISTS', PREFIX .. 'overflow') == 1 then Overflow.admit(LIMIT) end
if NOW >= grace_until then
  for _, id in ipairs(due_now('workers')) do
    Workers.remove(id)
  end
  Roll.drop_silent(LIMIT)
  local tickets = due_now('leases')
  local leases = #tickets > 0 and call('ZCARD', PREFIX .. 'leases')
  for i, id in ipairs(Slots.preload(tickets, 1, 1)) do
    Faults.guard(id, reclaim, id, tickets[i], leases)
  end
  for _, ticket in ipairs(due_now('bills_due')) do
    Faults.guard(nil, Usage.estimate_bill, ticket)
  end
end
local timers = due_now('timers')
Record.preload(timers)
for _, id in ipairs(timers) do
  Faults.guard(id, fire_timer, id)
end
Quotas.release(LIMIT)
Unfunded.touch_due(LIMIT)
Notify.send_alert()
Chores.resume()
if DISPATCHER == '' then Faults.guard(nil, Spans.drop_unwanted) end
-- Begin with another queue each time, or a busy one could use up every budget.
for i = 1, #names do
  local name = names[(i + NOW) % #names + 1]
  Lanes.unpark_freed(Queues.load(name))
  Admit.touch(name)
end
Commit.all()

local next_timer = score_of(call('ZRANGE', TIMERS, 0, 0, 'WITHSCORES')[2]) or math.huge
behind = behind or Chores.out_of_budget() or Unfunded.out_of_budget() or Admit.budget <= 0
local wake_at = behind and NOW or math.min(Admit.wake_at, next_timer, NOW + 60000)
local grace_left = call('EXISTS', PREFIX .. 'leases') == 1 and math.max(0, grace_until - NOW) or 0
local reply = { reclaimed, math.max(0, wake_at - NOW), grace_left, superseded and 1 or 0 }
for _, name in ipairs({ 'trash', 'schedules', 'unpacked', 'bundles_due' }) do
  -- A worker that could not reach Redis has yet to say which of its reserved folders must stay.
  append(reply, name == 'trash' and grace_left > 0 and 0 or #Due.members(name, 1))
end
append(reply, Faults.take(), call('EXISTS', PREFIX .. 'side_queues'))
return reply
