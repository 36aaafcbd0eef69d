#!lua flags=allow-oom
-- Describes queues, as a whole or as one tenant sees them.
-- In: tenant or '', then the queues' names; none means all.
-- Out: for each queue: its record; counts of queued, running, done, failed and cancelled;
--   slots in use; ms that the oldest job in a lane or a backoff has waited since the queue opened; what holds the lanes
--   back and until when; its counters; pairs of a failure code and its count; its holds; when a job was last done;
--   and the signs of an outage.
local Backoffs = require('backoffs')
local Counts = require('counts')
local Fields = require('fields')
local Holds = require('holds')
local Hours = require('hours')
local Index = require('index')
local Lanes = require('lanes')
local Life = require('life')
local Queues = require('queues')
local Record = require('record')
local Samples = require('samples')
local Stats = require('stats')
local Waiting = require('waiting')

local TENANT, RUNNING_SEEN, replies = ARGV[2], 5, {}

local function oldest_wait(name, index)
  local oldest = math.min(NOW, score_of(call('ZRANGE', Backoffs.key(name, TENANT), 0, 0, 'WITHSCORES')[2] or NOW))
  for _, section in ipairs({ 0, 1, 2, Index.SECTIONS.admitted }) do
    local id = Index.first(index, Index.bounds(section), 1)[1]
    local job = id and Record.load(id)
    if job then oldest = math.min(oldest, Life.waits_since(job)) end
  end
  return NOW - oldest
end

local function has_side_jobs(queue)
  for need in pairs(queue.needs or {}) do
    if TENANT == '' or call('EXISTS', Lanes.index(queue.name, TENANT, need)) == 1 then return true end
  end
end

local function causes(name)
  local found = {}
  for _, code in ipairs(call('SRANDMEMBER', PREFIX .. 'causes:' .. name, 100)) do
    append(found, code, Counts.of_stage(Index.of_cause(name, code), 'failed'))
  end
  return found
end

-- silent_since gives when a provider last answered, or got a call that it has yet to. Text that has come is an answer.
local function silent_since(name, index)
  local ids, since = Index.first(index, Index.bounds(Index.SECTIONS.running), RUNNING_SEEN), NOW
  Record.preload(ids)
  for _, id in ipairs(ids) do
    local job = Record.load(id)
    if job and job.tokens and job.stage == 'running' then
      if call('EXISTS', PREFIX .. 'events:' .. id) == 1 then return NOW end
      since = math.min(since, job.started + 0)
    end
  end
  return since < NOW and math.max(since, Samples.done_at(name)) or NOW
end

-- signs_of_outage gives since when calls have failed and with what, since when and for how long none has been answered, and how long
-- one usually takes. A tenant is not told of failures that are only the others'.
local function signs_of_outage(queue, index)
  local cause = (TENANT == '' or queue.failing and queue.failing[TENANT]) and queue.failing_with
  local silent = silent_since(queue.name, index)
  return { queue.failing_since or 0, cause or '', silent, NOW - silent, math.floor(silent < NOW and Stats.mean(queue.name, 'run') or 0) }
end

local function has_reason(holds, reason)
  for _, hold in ipairs(holds) do
    if hold[1] == reason then return true end
  end
end

for _, name in ipairs(#ARGV > 2 and { unpack(ARGV, 3) } or Queues.names()) do
  local queue, index = Queues.load(name), TENANT == '' and Index.of_queue(name) or Index.of_tenant(name, TENANT)
  local reason, ends = Waiting.in_lane(queue, TENANT ~= '' and TENANT)
  local counts = Counts.of_states(index)
  local holds = counts[1] > 0 and Holds.of(name, TENANT) or {}
  -- Where nothing else explains jobs in the lanes, their tenants are at their own limits.
  if
    reason == 'dispatch'
    and TENANT == ''
    and (call('EXISTS', Lanes.parked(name)) == 1 or has_reason(holds, 'tenant_limit'))
    and Index.count(index, Index.LANES) > 0
  then
    reason = 'tenant_limit'
  elseif reason == 'dispatch' and has_side_jobs(queue) then
    reason = TENANT == '' and call('EXISTS', Lanes.parked(name)) == 1 and 'tenant_limit' or 'no_worker'
  end
  append(replies, {
    Fields.encode(queue),
    counts,
    Index.count(index, Index.SLOTS),
    math.min(oldest_wait(name, index), queue.hours and Hours.open_for(queue) or math.huge),
    reason ~= 'dispatch' and reason or '',
    ends or 0,
    TENANT == '' and call('HGETALL', PREFIX .. 'stats:' .. name) or {},
    TENANT == '' and causes(name) or {},
    holds,
    TENANT == '' and Samples.done_at(name) or 0,
    signs_of_outage(queue, index),
  })
end
return replies
