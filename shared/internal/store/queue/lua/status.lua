#!lua flags=allow-oom
-- Describes queues, as a whole or as one tenant sees them.
-- In: tenant or '', then the queues' names; none means all.
-- Out: for each queue: its record; counts of queued, running, done, failed and cancelled;
--   slots in use; ms that the oldest job in a lane or a backoff has waited since the queue opened; what holds the lanes
--   back and until when; its counters; and pairs of a failure code and its count.
local Backoffs = require('backoffs')
local Counts = require('counts')
local Fields = require('fields')
local Hours = require('hours')
local Index = require('index')
local Lanes = require('lanes')
local Life = require('life')
local Queues = require('queues')
local Quotas = require('quotas')
local Record = require('record')
local Waiting = require('waiting')

local TENANT, replies = ARGV[2], {}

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

for _, name in ipairs(#ARGV > 2 and { unpack(ARGV, 3) } or Queues.names()) do
  local queue, index = Queues.load(name), TENANT == '' and Index.of_queue(name) or Index.of_tenant(name, TENANT)
  local reason, ends = Waiting.in_lane(queue, TENANT ~= '' and TENANT)
  -- Where nothing else explains jobs in the lanes, their tenants are at their own limits.
  if
    reason == 'dispatch'
    and TENANT == ''
    and (call('EXISTS', Lanes.parked(name)) == 1 or Quotas.any_aside())
    and Index.count(index, Index.LANES) > 0
  then
    reason = 'tenant_limit'
  elseif reason == 'dispatch' and has_side_jobs(queue) then
    reason = TENANT == '' and call('EXISTS', Lanes.parked(name)) == 1 and 'tenant_limit' or 'no_worker'
  end
  append(replies, {
    Fields.encode(queue),
    Counts.of_states(index),
    Index.count(index, Index.SLOTS),
    math.min(oldest_wait(name, index), queue.hours and Hours.open_for(queue) or math.huge),
    reason ~= 'dispatch' and reason or '',
    ends or 0,
    TENANT == '' and call('HGETALL', PREFIX .. 'stats:' .. name) or {},
    TENANT == '' and causes(name) or {},
  })
end
return replies
