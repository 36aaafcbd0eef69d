#!lua
-- Creates jobs. A job whose id exists was made by an earlier send of this call.
-- In: options as JSON, then for each job: id, policy, due ('', a time, or '+' and a delay),
--   its optional fields as JSON, its request, and '1' if its view is wanted. The options are
--     plain     the jobs share a policy, and none has a due time or a field that ties it to anything else
--     key       but a lone plain job may have an idempotency key, of this digest
--     together  all the jobs or none; the first one's idempotency key stands for all
--     dry       only check
--     batch     the jobs are this batch's next lines, of `total`
--     tick      the jobs are a schedule's, and count only if it is still due `at`
-- Out: 1 if the caller should wake a dispatcher; then {status, detail, view} for each job, where a status is created,
--   repeated, skipped, or a refusal. The shortcut gives in their place why its jobs wait, how many are ahead of
--   the first or -1, and the time.
local FIRST, STRIDE = 3, 6
local KEY = string.match(ARGV[2], '^{"plain":true,"key":"(.+)"}$')
local PLAIN = KEY or ARGV[2] == '{"plain":true}'

local function wake()
  if namespace.dispatcher_live or NOW - (tonumber(call('HGET', KEYS[1], 'woke_at')) or 0) < 10000 then return 0 end
  call('HSET', KEYS[1], 'woke_at', NOW)
  return 1
end

-- shortcut stores plain jobs without setting up the libraries, which more than halves what a lone submit costs Redis.
-- It must store just what Submission would, and shortcut_test.go compares the two.
-- Where anything is in doubt, it changes nothing and gives nothing.
local function shortcut()
  local is_call = ARGV[FIRST + 3] ~= '' and string.find(ARGV[FIRST + 3], '"tokens":', 1, true)
  if is_call and (namespace.has_prices or call('HGET', KEYS[1], 'daily_tokens')) then return nil end
  local policy, count = ARGV[FIRST + 1], (#ARGV - FIRST + 1) / STRIDE
  local kind, queue, tenant, priority, class, timeout, deadline = string.match(policy, '^([^|]*)|([^|]*)|([^|]*)|(%d)|(%a+)|(%d+)|%d+|%d+|(%d+)$')
  local keys = { PREFIX .. 'queue:' .. queue .. ':only_limit', '' }
  for i = 1, count do
    keys[i + 1] = PREFIX .. 'job:' .. ARGV[FIRST + (i - 1) * STRIDE]
  end
  if KEY then keys[3] = PREFIX .. 'dedupe:' .. KEY end
  if namespace.has_plans then append(keys, PREFIX .. 'plan:' .. tenant) end
  local found = call('MGET', unpack(keys))
  for i = 2, #found do
    if found[i] then return nil end
  end
  if not found[1] or found[1] == '' then return nil end

  local all = PREFIX .. 'jobs:' .. queue
  local free = found[1] ~= 'paused' and found[1] - call('ZCOUNT', all, '4e13', '(6e13')
  local reason = not free and 'paused' or free <= 0 and 'concurrency' or namespace.dispatcher_live and 'dispatch' or 'no_dispatcher'
  local admitted = reason == 'dispatch'
  if admitted and (free < count or call('ZCOUNT', all, '0', '(3e13') > 0 or call('LLEN', PREFIX .. 'ready') + count > 1000) then return nil end

  -- The jobs are numbered first, then their tenant's turn, then their tickets.
  local own, seq, base, timer = all .. ':' .. tenant, namespace.seq, (admitted and 4 or priority) * 1e13, int(NOW + deadline)
  local turn = seq + count + 1
  local texts, entries, timers, tickets = { '', '', '', '' }, { '', '' }, { '', '' }, admitted and { '' }
  for i = 1, count do
    local at = FIRST + (i - 1) * STRIDE
    local id, stage, ticket = ARGV[at], 'in_lane|', ''
    if admitted then
      stage, ticket = 'admitted|', id .. ':' .. int(turn + i) .. ':' .. class .. ':' .. timeout .. ':0:' .. kind .. ':0'
      tickets[i] = ticket
    elseif ARGV[at + 3] ~= '' and string.find(ARGV[at + 3], '"traced":', 1, true) then
      return nil -- Why it waits is to be noted.
    end
    local state = stage .. int(seq + i) .. '|' .. NOW_TEXT .. '||' .. ticket .. '|||\n' .. policy .. '\n' .. ARGV[at + 3]
    texts[4 * i - 3], texts[4 * i - 2], texts[4 * i - 1], texts[4 * i] = keys[i + 1], state, PREFIX .. 'request:' .. id, ARGV[at + 4]
    entries[2 * i - 1], entries[2 * i], timers[2 * i - 1], timers[2 * i] = int(base + seq + i), id, timer, id
  end
  if KEY then append(texts, keys[3], ARGV[FIRST]) end
  local ahead = admitted and -1 or call('ZCOUNT', own, priority .. 'e13', entries[1])
  call('MSET', unpack(texts))
  call('ZADD', all, unpack(entries))
  call('ZADD', own, unpack(entries))
  call('ZADD', PREFIX .. 'timers', unpack(timers))
  call('ZINCRBY', PREFIX .. 'tenants', int(count), tenant)
  if admitted then call('RPUSH', PREFIX .. 'ready', unpack(tickets)) end
  -- A tenant with jobs ahead has its turn already.
  if ahead == 0 then call('ZADD', PREFIX .. 'turns:' .. queue .. ':' .. priority, 'NX', int(turn), tenant) end
  call('HSET', KEYS[1], 'seq', int(admitted and turn + count or turn))
  return { wake(), reason, ahead, NOW }
end

local reply = PLAIN and namespace.bundles == 0 and shortcut()
if reply then return reply end

local Archive = require('archive')
local Submission = require('submission')

local function none_is_archived()
  for i = FIRST, #ARGV, STRIDE do
    if Archive.find(ARGV[i]) then return false end
  end
  return not (KEY and Archive.find(Archive.key_name(KEY)))
end

reply = PLAIN and namespace.bundles > 0 and none_is_archived() and shortcut()
if reply then return reply end
local replies, created = Submission.submit(ARGV[2] ~= '' and cjson.decode(ARGV[2]) or {})
return { created and wake() or 0, replies }
