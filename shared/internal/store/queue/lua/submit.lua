-- Creates jobs. A job whose id exists was made by an earlier send of this call.
-- In: options as JSON, then for each job: id, policy, due ('', a time, or '+' and a
--   delay), `more` as JSON, body, and '1' if its view is wanted. The options are
--     together  all the jobs or none; the first one's idempotency key stands for all
--     dry       only check
--     batch     the jobs are this batch's next lines, of `total`
--     tick      the jobs are a schedule's, and count only if it is still due `at`
-- Out: 1 if the caller should wake a dispatcher, then {status, detail, view} for each job.
--   A status is created, repeated, skipped, or a refusal.
local FIRST, STRIDE = 3, 6
local options = ARGV[2] ~= '' and cjson.decode(ARGV[2]) or {}
local batch = options.batch and Batches.load(options.batch)
local NONE, accepted, backlogs = {}, {}, {}

local function backlog_full(queue, limit_name, index)
  local limit = Queues.limit(queue, limit_name)
  if not limit then return false end
  backlogs[index] = backlogs[index] or count(index, HIGH, ADMITTED)
  return backlogs[index] >= limit
end

local function fits(queue_name, tokens)
  return tokens <= (Queues.limit(Queues.load(queue_name), 'tokens_per_minute') or tokens)
end

-- trim_route drops the providers that could never take the request, and says if any is left.
local function trim_route(job)
  local more, route = job.more, {}
  if not more.route then return fits(job.queue, more.tokens) end
  for _, step in ipairs(more.route) do
    if fits(step.queue, more.tokens) then route[#route + 1] = step end
  end
  if route[1] then
    more.route = route
    Record.amend(job, route[1])
  end
  return route[1]
end

local function earlier_job(job)
  local more = job.more
  local id = more.dedupe and more.dedupe_mode ~= 'replace' and call('GET', PREFIX .. 'dedupe:' .. more.dedupe)
  local earlier = id and Record.load(id)
  if earlier and not (more.dedupe_mode == 'unless_failed' and earlier.place > DONE) then return earlier end
end

-- check gives nothing for a job that may be created. It writes nothing.
local function check(job)
  local more = job.more
  if options.batch then
    if batch and more.line <= batch.loaded then return 'repeated', job.id end
    if not batch or batch.state ~= 'loading' or more.line > batch.loaded + 1 then return 'batch_closed' end
  elseif Record.load(job.id) then
    return 'created', job.id
  end
  local earlier = earlier_job(job)
  if earlier then return earlier.more.fingerprint == more.fingerprint and 'repeated' or 'key_conflict', earlier.id end
  if options.tick and tonumber(call('ZSCORE', PREFIX .. 'schedules', options.tick.key)) ~= options.tick.at then return 'stale_tick' end

  for _, id in ipairs(more.after or NONE) do
    local parent = accepted[id] or Dependencies.parent(id)
    if not parent or parent.tenant ~= job.tenant or parent.chore == 'erase' then return 'no_parent', id end
  end
  for _, id in ipairs(more.uses or NONE) do
    if not Retention.load_file(id, job.tenant) then return 'no_file', id end
  end
  if more.tokens and not trim_route(job) then
    return 'never_fits', int(Queues.limit(Queues.load(job.queue), 'tokens_per_minute'))
  end
  -- A batch's lines wait for tomorrow's quota instead: half a batch is of use to nobody.
  if more.quota and not options.batch and Stats.over_quota(job) then return 'quota', int(Stats.quota_resets() - NOW) end
  if options.dry then return end

  local queue = Queues.load(job.queue)
  if queue.max_backlog == 0 and queue.tenant_backlog == 0 then return end
  local all, own = queue_index(job.queue), tenant_index(job.queue, job.tenant)
  if backlog_full(queue, 'max_backlog', all) then return 'backlog', job.queue end
  if backlog_full(queue, 'tenant_backlog', own) then return 'tenant_backlog', job.queue end
  backlogs[all], backlogs[own] = backlogs[all] and backlogs[all] + 1, backlogs[own] and backlogs[own] + 1
end

local function link(job)
  local more = job.more
  if more.dedupe then call('SET', PREFIX .. 'dedupe:' .. more.dedupe, job.id) end
  if more.reserved then call('ZREM', PREFIX .. 'trash', more.reserved) end
  more.dedupe_mode, more.reserved = nil, nil
  for _, id in ipairs(more.uses or NONE) do Retention.pin(id, job.id) end
  for _, id in ipairs(more.after or NONE) do
    Retention.pin(id, job.id)
    local parent = Dependencies.parent(id)
    if parent.more and not parent.more.parent then
      parent.more.parent = true
      Record.save(parent)
    elseif not parent.more and not parent.parent then
      parent.parent = true
      Batches.save(parent)
    end
  end
  if more.loads then Batches.create(job) end
end

local function create(job)
  if next(job.more) then link(job) end
  if batch then batch.loaded = job.more.line end
  Life.begin(job)
end

local jobs, ids = {}, {}
for i = FIRST, #ARGV, STRIDE do
  local job = Record.draft(ARGV[i], ARGV[i + 1], ARGV[i + 3] ~= '' and cjson.decode(ARGV[i + 3]) or {}, ARGV[i + 4])
  local when = ARGV[i + 2]
  if when ~= '' then
    job.due = int(string.sub(when, 1, 1) == '+' and NOW + string.sub(when, 2) or max(NOW, when + 0))
  end
  jobs[#jobs + 1], ids[#ids + 1] = job, job.id
end
Record.preload(ids)

local replies, halted, created = {}, false, false
for i, job in ipairs(jobs) do
  local status, detail = 'skipped', nil
  if not halted then status, detail = check(job) end
  replies[i] = { status or 'created', detail or job.id }
  if status then
    halted = halted or options.together or options.batch and status ~= 'repeated'
  elseif options.together or options.dry then
    accepted[job.id] = job
  else
    create(job)
    created = true
  end
end
if options.together and not halted and not options.dry then
  for _, job in ipairs(jobs) do create(job) end
  created = true
end

if created and batch then
  batch.total = options.total
  if batch.loaded >= batch.total then batch.state = 'running' end
  Batches.save(batch)
end
if created and options.tick then
  call('ZADD', PREFIX .. 'schedules', options.tick.next, options.tick.key)
  call('HSET', PREFIX .. 'schedule:' .. options.tick.key, 'last_at', NOW, 'last_id', jobs[1].id, 'last_error', '')
end
commit()

for i, reply in ipairs(replies) do
  local wanted = ARGV[FIRST + i * STRIDE - 1] == '1' and (reply[1] == 'created' or reply[1] == 'repeated')
  local job = wanted and Record.load(reply[2])
  if job then reply[3] = view(job) end
end

local wake = created and not dispatcher_live and NOW - (tonumber(call('HGET', KEYS[1], 'woke_at')) or 0) >= 10000
if wake then call('HSET', KEYS[1], 'woke_at', NOW) end
return { wake and 1 or 0, replies }
