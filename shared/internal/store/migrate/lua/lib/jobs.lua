-- Splits a record of format 1 into a state, a request and a result. The record is up to five lines:
--   1|place|seq|created|due|token|owner|started|finished|POLICY|JSON
--   the spec, the input, the output and the result, one line each
local Jobs = ...
local Stored = require('stored')

local HEADER = '^1|(%d)|(%d+|%d+|%d*)|(%d*)|([^|]*|%d*|%d*)|([^|]*|[^|]+|[^|]*|[012]|(%a+)|(%d+)|%d+|%d+|%d+)|(.*)$'
local STAGES = { [0] = 'in_lane', 'in_lane', 'in_lane', 'held', 'admitted', 'running', 'done', 'failed', 'cancelled' }
local BYTES_PER_STEP = 1024 * 1024
-- Format 1 did not keep a blob's size. This is the most that an input may have.
local ASSUMED_BYTES = 4 * 1024 * 1024
local find, sub = string.find, string.sub

-- names_blob looks only at the first line, which no user's key can be mistaken in: its quotes are escaped there.
local function names_blob(text, field) return find(sub(text, 1, find(text, '\n', 1, true)), '"' .. field .. '":"', 1, true) end

local function rewrite_optional(optional, request, result)
  Stored.rename(optional, 'uses', 'files')
  Stored.rename(optional, 'parent', 'has_dependants')
  Stored.rename(optional, 'wanted', 'waiters')
  for _, step in ipairs(optional.route or {}) do
    Stored.rename(step, 'tries', 'max_attempts')
  end
  optional.group_size, optional.solo, optional.quota = optional.solo and 1, nil, nil
  optional.refers = optional.after and true
  optional.bytes = names_blob(request, 'input_blob') and ASSUMED_BYTES
  optional.result_bytes = result and names_blob(result, 'result_blob') and ASSUMED_BYTES
end

-- cut gives the header, the request and the result, if there is one.
local function cut(text)
  local first = find(text, '\n', 1, true)
  if not first then return '' end
  local second = find(text, '\n', first + 1, true)
  local third = second and find(text, '\n', second + 1, true)
  return sub(text, 1, first - 1), sub(text, first + 1, third and third - 1 or -1), third and sub(text, third + 1)
end

-- list_waiting enters a job in the sets that format 1 lacked. One that a quota held is looked at afresh.
local function list_waiting(id, optional, times, policy)
  local queue, tenant = string.match(policy, '^[^|]*|([^|]*)|([^|]*)')
  local seq, created, due = string.match(times, '^(%d+)|(%d+)|(%d*)')
  if optional.route and call('ZSCORE', PREFIX .. 'movable:' .. queue, id) then
    call('ZADD', PREFIX .. 'movable:' .. queue .. ':' .. tenant, seq, id)
  end
  if optional.hold == 'tenant_limit' then
    optional.hold_until = NOW
    call('ZADD', PREFIX .. 'timers', int(NOW), id)
  elseif optional.hold == 'backoff' and not optional.loads then
    optional.in_backoff = true
    for _, name in ipairs({ queue, queue .. ':' .. tenant }) do
      call('ZADD', PREFIX .. 'backoffs:' .. name, due == '' and created or due, id)
    end
  end
end

local function rewrite(id, text)
  local header, request, result = cut(text)
  local place, times, token, attempt, policy, class, timeout, json = string.match(header, HEADER)
  local stage, optional = place and STAGES[place + 0], json == '' and {} or Stored.decode(json)
  -- The first sweep fails a job whose record is damaged.
  if not (stage and optional) then return call('ZADD', PREFIX .. 'timers', int(NOW), id) end
  rewrite_optional(optional, request, result)
  if stage == 'in_lane' or stage == 'held' then list_waiting(id, optional, times, policy) end

  local ticket = ''
  if stage == 'admitted' or stage == 'running' then
    local kind = string.match(policy, '^[^|]*')
    ticket =
      table.concat({ id, token, class .. (optional.group_size or ''), timeout, int(optional.misses or 0), kind, int(optional.bytes or 0) }, ':')
  end
  local state = stage
    .. '|'
    .. times
    .. '|'
    .. ticket
    .. '|'
    .. attempt
    .. '\n'
    .. policy
    .. '\n'
    .. (next(optional) and cjson.encode(optional) or '')
  call('MSET', PREFIX .. 'job:' .. id, state, PREFIX .. 'request:' .. id, request)
  if result then call('SET', PREFIX .. 'result:' .. id, result) end

  if stage == 'admitted' then call('RPUSH', PREFIX .. 'ready', ticket) end
  if stage == 'running' then call('ZADD', PREFIX .. 'leases', 0, ticket) end
  if place + 0 >= 6 and call('EXISTS', PREFIX .. 'events:' .. id) == 1 then call('ZADD', PREFIX .. 'unpacked', int(NOW), id) end
end

-- rewrite gives how many of the jobs it got to.
function Jobs.rewrite(ids)
  local bytes = 0
  for i, id in ipairs(ids) do
    local text = call('MGET', PREFIX .. 'job:' .. id)[1] or ''
    rewrite(id, text)
    bytes = bytes + #text
    if bytes >= BYTES_PER_STEP then return i end
  end
  return #ids
end
