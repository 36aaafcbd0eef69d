-- A job's record is one string: a header line that Lua owns, then a body that it
-- never reads. Scripts change loaded jobs in memory. flush then writes them and
-- their index entries with a few calls, however many jobs there are.
do
  local HEADER = '^1|(%d)|(%d+)|(%d+)|(%d*)|(%d*)|([^|]*)|(%d*)|(%d*)()'
  local POLICY = '^([^|]*)|([^|]+)|([^|]*)|([012])|(%a+)|(%d+)|(%d+)|(%d+)|(%d+)$'
  local JOB, TIMERS, EXPIRIES = job_key(''), PREFIX .. 'timers', PREFIX .. 'expiries'
  local find, match, sub, setmetatable, next = string.find, string.match, string.sub, setmetatable, next
  local loaded, dirty, policies = {}, {}, {}

  -- A policy is the header from its kind to its ttl. Most jobs of a call have the
  -- same, so it is read once, and they inherit its fields. Only amend changes them.
  local function policy_of(text)
    local kind, queue, tenant, priority, class, timeout, tries, keep, ttl = match(text, POLICY)
    if not kind then return nil end
    local policy = {
      kind = kind, queue = queue, tenant = tenant, priority = priority + 0, class = class,
      timeout = timeout, tries = tries + 0, keep = keep + 0, ttl = ttl + 0, spelled = '|' .. text .. '|',
    }
    policy.__index, policy.policy, policies[text] = policy, policy, policy
    return policy
  end

  function Record.amend(job, to)
    local text = format('%s|%s|%s|%d|%s|%d|%d|%d|%d', job.kind, to.queue or job.queue, job.tenant, job.priority, job.class,
      to.timeout or job.timeout + 0, to.tries or job.tries, job.keep, to.ttl or job.ttl)
    setmetatable(job, policies[text] or policy_of(text))
  end

  local latest
  local function policy_at(text, first)
    if latest and sub(text, first, first + #latest.spelled - 1) == latest.spelled then return latest end
    local spelled = match(text, '^|([^{\n]*)|', first)
    latest = spelled and (policies[spelled] or policy_of(spelled))
    return latest
  end

  -- Numbers that are mostly just carried along stay text. Rare fields go in `more`.
  -- With dirty, retime and text a job has 16 fields: one more would double its table.
  local function parse(id, text)
    local place, seq, created, due_at, token, owner, started, finished, rest = match(text, HEADER)
    local policy = rest and policy_at(text, rest)
    if not policy then return false end
    rest = rest + #policy.spelled
    local newline = find(text, '\n', rest, true)
    local more = newline and (newline == rest and {} or decode(sub(text, rest, newline - 1)))
    if not more then return false end
    place = place + 0
    return setmetatable({
      id = id, place = place, seq = seq, created = created, due = due_at == '' and created or due_at,
      token = token, owner = owner, started = started, finished = finished,
      more = more, body = sub(text, newline), saved_place = place, saved_policy = policy,
    }, policy)
  end

  local PLACES = { [0] = '0', '1', '2', '3', '4', '5', '6', '7', '8', '9' }

  function Record.text(job)
    local created, more = job.created, job.more
    return '1|' .. PLACES[job.place] .. '|' .. job.seq .. '|' .. created .. '|' .. (job.due == created and '' or job.due)
      .. '|' .. job.token .. '|' .. job.owner .. '|' .. job.started .. '|' .. job.finished
      .. job.spelled .. (next(more) and cjson.encode(more) or '') .. job.body
  end

  -- draft makes an unsaved job.
  function Record.draft(id, policy, more, body)
    return setmetatable({
      id = id, place = HELD, seq = '0', created = NOW_TEXT, due = NOW_TEXT, token = '', owner = '', started = '', finished = '',
      more = more, body = body,
    }, policies[policy] or policy_of(policy))
  end

  -- preload reads many records in one call. MGET also passes over a key of the wrong type.
  function Record.preload(ids)
    local wanted, keys, size = {}, {}, 0
    for i = 1, #ids do
      local id = ids[i]
      if loaded[id] == nil then
        size = size + 1
        wanted[size], keys[size] = id, JOB .. id
      end
    end
    if size == 0 then return end
    local texts = call('MGET', unpack(keys))
    for i = 1, size do loaded[wanted[i]] = texts[i] and parse(wanted[i], texts[i]) end
  end

  -- load gives false for a record that is missing or corrupt.
  function Record.load(id)
    if loaded[id] == nil then Record.preload({ id }) end
    return loaded[id]
  end

  -- visible is load for a caller who sees one tenant, or all if tenant is empty.
  function Record.visible(id, tenant)
    local job = Record.load(id)
    if not job and call('EXISTS', job_key(id)) == 1 then job = Life.salvage(id) end
    return job and (tenant == '' or job.tenant == tenant) and job
  end

  function Record.save(job)
    if job.dirty then return end
    job.dirty = true
    dirty[#dirty + 1], loaded[job.id] = job, job
  end

  function Record.remove(job)
    Record.save(job)
    job.removed, loaded[job.id] = true, false
  end

  local function add_to(lists, key, a, b)
    local list = lists[key]
    if not list then
      lists[key] = { a, b }
    else
      local size = #list
      list[size + 1], list[size + 2] = a, b
    end
  end

  local function unindex(job, removals)
    add_to(removals, queue_index(job.saved_policy.queue), job.id)
    add_to(removals, tenant_index(job.saved_policy.queue, job.tenant), job.id)
  end

  -- An index score is spelled, not computed: its place, then 13 digits of sequence number.
  local ZEROS = { '000000000000', '00000000000', '0000000000', '000000000', '00000000', '0000000', '000000', '00000', '0000', '000', '00', '0', '' }

  function Record.flush()
    if #dirty == 0 then return end
    local texts, size, indexed, additions, removals, growth = {}, 0, {}, {}, {}, {}
    for i = 1, #dirty do
      local job = dirty[i]
      local id, policy, place, before = job.id, job.policy, job.place, job.saved_place
      local key, was_final = JOB .. id, before and before >= DONE
      if job.removed then
        call('UNLINK', key)
        unindex(job, removals)
        add_to(removals, TIMERS, id)
        add_to(removals, EXPIRIES, id)
      else
        job.text = Record.text(job)
        texts[size + 1], texts[size + 2], size = key, job.text, size + 2
        if before and job.saved_policy ~= policy and job.saved_policy.queue ~= policy.queue then unindex(job, removals) end
        add_to(indexed, policy, PLACES[place] .. ZEROS[#job.seq] .. job.seq, id)
        if job.more.batch then add_to(additions, Batches.index(job.more.batch), int(place * SECTION + job.more.line), id) end
        if place >= DONE then
          add_to(removals, TIMERS, id)
          if not was_final then add_to(additions, EXPIRIES, int(Life.expiry(job)), id) end
        elseif job.retime then
          add_to(additions, TIMERS, int(Life.next_timer(job)), id)
          if was_final then add_to(removals, EXPIRIES, id) end
        end
      end
      if before and (before >= RUNNING or place >= RUNNING) then call('PUBLISH', key, '') end
      local change = (place < DONE and 1 or 0) - (before and not was_final and 1 or 0)
      if change ~= 0 then growth[policy.tenant] = (growth[policy.tenant] or 0) + change end
      job.saved_place, job.saved_policy, job.dirty, job.retime = place, policy, false, false
    end
    dirty = {}
    for first = 1, size, 1000 do call('MSET', unpack(texts, first, min(first + 999, size))) end
    for key, members in pairs(removals) do call_with('ZREM', key, members) end
    for key, entries in pairs(additions) do call_with('ZADD', key, entries) end
    for policy, entries in pairs(indexed) do
      call_with('ZADD', queue_index(policy.queue), entries)
      call_with('ZADD', tenant_index(policy.queue, policy.tenant), entries)
    end
    for tenant, change in pairs(growth) do
      if tenant ~= '' and tonumber(call('ZINCRBY', PREFIX .. 'tenants', int(change), tenant)) <= 0 then
        call('ZREM', PREFIX .. 'tenants', tenant)
      end
    end
  end
end
