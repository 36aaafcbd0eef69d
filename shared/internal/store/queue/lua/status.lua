-- Describes queues, as a whole or as one tenant sees them.
-- In: tenant or '', then the queues' names; none means all.
-- Out: for each queue: its record; counts of queued, running, done, failed and cancelled;
--   slots in use; ms that the oldest job in a lane has waited; what holds the lanes
--   back and until when; its counters; and pairs of a failure code and its count.
local TENANT, replies = ARGV[2], {}

local function oldest_wait(index)
  local oldest = NOW
  for _, place in ipairs({ HIGH, HIGH + 1, LOW, ADMITTED }) do
    local from, to = sections(place, place)
    local id = call('ZRANGEBYSCORE', index, from, to, 'LIMIT', 0, 1)[1]
    local job = id and Record.load(id)
    if job then oldest = min(oldest, Life.due(job)) end
  end
  return NOW - oldest
end

local function causes(name)
  local pairs_found = {}
  for _, code in ipairs(call('SRANDMEMBER', PREFIX .. 'causes:' .. name, 100)) do
    append(pairs_found, code, call('ZCARD', PREFIX .. 'cause:' .. name .. ':' .. code))
  end
  return pairs_found
end

for _, name in ipairs(#ARGV > 2 and { unpack(ARGV, 3) } or Queues.names()) do
  local queue, index = Queues.load(name), TENANT == '' and queue_index(name) or tenant_index(name, TENANT)
  local reason, ends = Queues.obstacle(queue, TENANT ~= '' and TENANT or nil)
  -- Where nothing else explains jobs in the lanes, their tenants are at their own limits.
  if reason == 'dispatch' and TENANT == '' and call('EXISTS', PREFIX .. 'parked:' .. name) == 1 and count(index, HIGH, LOW) > 0 then
    reason = 'tenant_limit'
  end
  replies[#replies + 1] = {
    cjson.encode(queue),
    { count(index, HIGH, ADMITTED), count(index, RUNNING, RUNNING), count(index, DONE, DONE), count(index, FAILED, FAILED), count(index, CANCELLED, CANCELLED) },
    count(index, ADMITTED, RUNNING), oldest_wait(index), reason ~= 'dispatch' and reason or '', ends or 0,
    TENANT == '' and call('HGETALL', PREFIX .. 'stats:' .. name) or {}, TENANT == '' and causes(name) or {},
  }
end
return replies
