-- Admission: moves jobs from their lanes to the ready list, as the limits allow.
-- Each priority has a ring of the tenants that wait in it. A tenant at its own
-- limit is parked outside the rings, so a turn costs the same however many wait.
lazily(Admit, function()
  local READY_MAX, TURN_MAX = 1000, 64
  -- The priority that each of ten turns serves first. An unused turn goes to the highest.
  local TURNS = { 0, 0, 1, 0, 0, 0, 1, 0, 0, 2 }
  local budget, touched, is_touched, entered, tickets, wake_at = 200, {}, {}, {}, {}, math.huge

  local function ring(queue, place) return PREFIX .. 'turns:' .. queue .. ':' .. int(place) end
  local function parked(queue) return PREFIX .. 'parked:' .. queue end

  -- touch has commit try a queue's admission.
  function Admit.touch(name)
    if is_touched[name] then return end
    touched[#touched + 1], is_touched[name] = name, true
  end

  function Admit.enter(job)
    if not entered[job.policy] then
      entered[job.policy] = true
      call('ZADD', ring(job.queue, job.place), 'NX', int(next_seq()), job.tenant)
    end
    Admit.touch(job.queue)
  end

  local function unpark(name, tenant)
    if call('ZREM', parked(name), tenant) == 0 then return end
    for place = HIGH, LOW do
      if count(tenant_index(name, tenant), place, place) > 0 then call('ZADD', ring(name, place), 'NX', next_seq(), tenant) end
    end
  end

  -- unpark_freed lets back the tenants that were parked under a lower limit than today's.
  function Admit.unpark_freed(queue)
    local limit = Queues.limit(queue, 'tenant_concurrency')
    for _, tenant in ipairs(call('ZRANGEBYSCORE', parked(queue.name), '-inf', limit and '(' .. int(limit) or '+inf', 'LIMIT', 0, 100)) do
      unpark(queue.name, tenant)
    end
  end

  -- release is told of each slot that a job gives up.
  function Admit.release(job)
    local queue = Queues.load(job.queue)
    if job.place == ADMITTED then Queues.spend(queue, 'tokens_per_minute', -(job.more.tokens or 0)) end
    if queue.probe == job.id then
      queue.probe = nil
      Queues.save(queue)
    end
    if Queues.limit(queue, 'tenant_concurrency') then unpark(job.queue, job.tenant) end
    Admit.touch(job.queue)
  end

  function Admit.forget_tenant(queue, tenant)
    for place = HIGH, LOW do call('ZREM', ring(queue, place), tenant) end
    call('ZREM', parked(queue), tenant)
  end

  -- waiting gives a queued job's reason, when it ends, and how many jobs are ahead of it.
  function Admit.waiting(job)
    if job.place == ADMITTED then return dispatcher_live and 'dispatch' or 'no_dispatcher' end
    local reason, ends, ahead
    if job.place == HELD then
      reason, ends = Life.held_by(job)
    else
      local lane = job.place * SECTION
      ahead = call('ZCOUNT', tenant_index(job.queue, job.tenant), int(lane), '(' .. int(lane + job.seq))
    end
    if not reason then reason, ends = Queues.obstacle(Queues.load(job.queue), job.tenant) end
    return reason, ends, ahead
  end

  local function throttled(queue)
    local ends = Queues.cooling_until(queue) or Queues.in_debt_until(queue, 'requests_per_minute')
      or Queues.in_debt_until(queue, 'tokens_per_minute')
    if ends then wake_at = min(wake_at, ends) end
    return ends
  end

  -- offer gives a slot to the job at the head of a lane, or else takes it out of the lane.
  local function offer(queue, tenant, place, id, metered)
    local job = Record.load(id) or Life.salvage(id, tenant)
    if job and #job.body > 4096 then budget = budget - floor(#job.body / 4096) end -- A large record takes longer to rewrite.
    if not job or job.place ~= place or job.queue ~= queue.name or job.tenant ~= tenant then
      if not job or not job.dirty then call('ZREM', tenant_index(queue.name, tenant), id) end
    elseif Life.deadline(job) <= NOW then
      Life.miss_deadline(job)
    elseif job.more.quota and Stats.over_quota(job) then
      Life.requeue(job, 'tenant_limit', Stats.quota_resets())
    elseif not (job.more.batch and Batches.stop_if_cancelled(job)) then
      if job.more.route then call('ZREM', PREFIX .. 'movable:' .. queue.name, id) end
      if metered then
        Queues.spend(queue, 'requests_per_minute', 1)
        Queues.spend(queue, 'tokens_per_minute', job.more.tokens or 0)
      end
      if queue.probe_at then Circuit.send_probe(queue, job) end
      job.place, job.token = ADMITTED, int(next_seq())
      Record.save(job)
      tickets[#tickets + 1] = Life.ticket(job)
      return 1
    end
    return 0
  end

  -- take_turn admits up to share jobs from one lane, and sends its tenant to the back of the ring.
  local function take_turn(queue, place, tenant, share, metered)
    local key = ring(queue.name, place)
    entered = {}
    share = min(share, Queues.free_tenant_slots(queue, tenant))
    if share <= 0 then
      budget = budget - 1
      call('ZREM', key, tenant)
      call('ZADD', parked(queue.name), Queues.limit(queue, 'tenant_concurrency'), tenant)
      return 0
    end
    local from, to = sections(place, place)
    local ids = call('ZRANGEBYSCORE', tenant_index(queue.name, tenant), from, to, 'LIMIT', '0', int(share + 1))
    if #ids > share then
      ids[#ids] = nil
      call('ZADD', key, int(next_seq()), tenant)
    else
      call('ZREM', key, tenant)
    end
    budget = budget - max(#ids, 1)
    Record.preload(ids)
    local admitted = 0
    for i = 1, #ids do admitted = admitted + offer(queue, tenant, place, ids[i], metered) end
    Record.flush()
    return admitted
  end

  -- choose gives the lane whose turn it is, and how many lanes are known to wait.
  local function choose(queue, heads, avoid)
    local favoured, chosen_place, chosen_tenant, lanes = TURNS[(queue.turn or 0) + 1], nil, nil, 0
    for place = HIGH, LOW do
      local tenant = heads[place][heads[place][1] == avoid and 2 or 1]
      if tenant and (not chosen_place or place == favoured) then chosen_place, chosen_tenant = place, tenant end
      lanes = lanes + #heads[place]
    end
    return chosen_place, chosen_tenant, lanes
  end

  local function admit(queue)
    local heads = {}
    for place = HIGH, LOW do heads[place] = call('ZRANGE', ring(queue.name, place), '0', '1') end
    if not choose(queue, heads) then return end
    local room = min(Queues.free_slots(queue), READY_MAX - call('LLEN', PREFIX .. 'ready') - #tickets)
    local metered = Queues.limit(queue, 'requests_per_minute') or Queues.limit(queue, 'tokens_per_minute')

    while room > 0 and budget > 0 and not throttled(queue) do
      local allowed, avoid = true, nil
      if queue.probe_at then allowed, avoid = Circuit.allows(queue) end
      local place, tenant, lanes = choose(queue, heads, avoid)
      if not allowed or not place then return end
      local alone = lanes == 1 and not metered and not queue.probe_at
      local admitted = take_turn(queue, place, tenant, alone and min(room, budget, TURN_MAX) or 1, metered)
      if lanes > 1 and admitted > 0 then
        queue.turn = ((queue.turn or 0) + 1) % #TURNS
        Queues.save(queue)
      end
      room = room - admitted
      if room > 0 then heads[place] = call('ZRANGE', ring(queue.name, place), '0', '1') end
    end
  end

  -- run_next runs the admission of one touched queue. It gives false when none is left.
  function Admit.run_next()
    local name = table.remove(touched, 1)
    if not name then return false end
    is_touched[name] = nil
    local queue = Queues.load(name)
    if dispatcher_live and not queue.paused and budget > 0 then
      admit(queue)
      if queue.probe_at then budget = budget - Circuit.evacuate(queue, budget) end
    end
    return true
  end

  function Admit.flush() call_with('RPUSH', PREFIX .. 'ready', tickets) end

  -- wake_at gives when admission could go on by itself.
  function Admit.wake_at() return budget <= 0 and NOW or wake_at end
end)
