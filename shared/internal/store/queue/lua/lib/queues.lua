-- A queue's limits and running state, kept as one flat JSON object. A limit set
-- through the API is stored beside the configured one, as override_<name>.
lazily(Queues, function()
  local loaded = {}

  function Queues.load(name)
    if not loaded[name] then
      local text = call('GET', PREFIX .. 'queue:' .. name)
      loaded[name] = text and decode(text) or { name = name, concurrency = 1 }
    end
    return loaded[name]
  end

  function Queues.names() return call('SMEMBERS', PREFIX .. 'queues') end
  function Queues.save(queue) queue.dirty = true end

  function Queues.flush()
    for name, queue in pairs(loaded) do
      if queue.dirty then
        queue.dirty = nil
        call('SET', PREFIX .. 'queue:' .. name, cjson.encode(queue))
      end
    end
  end

  -- limit gives nil where there is none.
  function Queues.limit(queue, name)
    local value = queue['override_' .. name] or queue[name]
    return value ~= 0 and value or nil
  end

  -- A rate is a bucket that holds one second's worth and may go into debt. The
  -- next job goes whenever it is out of debt, so a large job cannot be starved.
  local function level(queue, rate_name, rate)
    local burst, stored = rate / 60, queue[rate_name .. '_level']
    if not stored then return burst end
    return max(stored, min(burst, stored + max(0, NOW - queue[rate_name .. '_at']) * rate / 60000))
  end

  -- spend takes cost from a bucket. A negative cost gives back, and may fill the
  -- bucket past its burst by that much, or overestimates would waste the limit.
  function Queues.spend(queue, rate_name, cost)
    local rate = Queues.limit(queue, rate_name)
    if not rate or cost == 0 then return end
    local after = min(level(queue, rate_name, rate) - cost, max(rate / 60, math.abs(cost)))
    queue[rate_name .. '_level'], queue[rate_name .. '_at'] = after, NOW
    Queues.save(queue)
  end

  -- in_debt_until gives nil if the bucket allows a job now.
  function Queues.in_debt_until(queue, rate_name)
    local rate = Queues.limit(queue, rate_name)
    local debt = rate and -level(queue, rate_name, rate) or 0
    return debt > 0 and NOW + math.ceil(debt * 60000 / rate) or nil
  end

  function Queues.cooling_until(queue)
    return queue.cool_until and queue.cool_until > NOW and queue.cool_until or nil
  end

  function Queues.free_slots(queue)
    return Queues.limit(queue, 'concurrency') - count(queue_index(queue.name), ADMITTED, RUNNING)
  end

  function Queues.free_tenant_slots(queue, tenant)
    local limit = Queues.limit(queue, 'tenant_concurrency')
    return limit and limit - count(tenant_index(queue.name, tenant), ADMITTED, RUNNING) or math.huge
  end

  -- obstacle gives the first reason why a job in a lane is not admitted, and when it ends.
  function Queues.obstacle(queue, tenant)
    if queue.paused then return 'paused' end
    if Queues.free_slots(queue) <= 0 then return 'concurrency' end
    local ends = Queues.in_debt_until(queue, 'requests_per_minute')
    if ends then return 'rate_limit', ends end
    ends = Queues.in_debt_until(queue, 'tokens_per_minute')
    if ends then return 'token_limit', ends end
    if tenant and Queues.free_tenant_slots(queue, tenant) <= 0 then return 'tenant_limit' end
    ends = Queues.cooling_until(queue)
    if ends then return 'cool_down', ends end
    if queue.probe_at then return 'circuit_open', queue.probe_at > NOW and queue.probe_at or nil end
    return dispatcher_live and 'dispatch' or 'no_dispatcher'
  end
end)
