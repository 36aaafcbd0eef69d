-- Counters for metrics, and token usage.
do
  -- The upper bounds of the duration histograms, in ms. Go has the same list.
  local BOUNDS = { 10, 100, 500, 1000, 5000, 15000, 60000, 300000, 900000, 3600000 }
  local BUCKETS = { '1', '2', '3', '4', '5', '6', '7', '8', '9', '10', '11' }
  local counters = {}

  function Stats.count(queue, name, amount)
    local counts = counters[queue]
    if counts then counts[name] = (counts[name] or 0) + amount else counters[queue] = { [name] = amount } end
  end

  function Stats.observe(queue, name, duration)
    local bucket = 1
    while BOUNDS[bucket] and duration > BOUNDS[bucket] do bucket = bucket + 1 end
    Stats.count(queue, name .. BUCKETS[bucket], 1)
    Stats.count(queue, name, duration > 0 and duration or 0)
  end

  function Stats.flush()
    for queue, counts in pairs(counters) do
      for name, amount in pairs(counts) do call('HINCRBY', PREFIX .. 'stats:' .. queue, name, int(amount)) end
    end
  end
end

lazily(Stats, function()
  local USAGE_KEPT = 91 * DAY

  local function usage_key() return PREFIX .. 'usage:' .. int(floor(NOW / DAY)) end

  function Stats.over_quota(job)
    return (tonumber(call('ZSCORE', usage_key(), job.tenant)) or 0) >= job.more.quota
  end

  function Stats.quota_resets() return (floor(NOW / DAY) + 1) * DAY end

  -- use records a call, and corrects the estimate that admission reserved for it.
  function Stats.use(job, usage)
    local tokens, by_tenant = usage.prompt + usage.completion, usage_key()
    local by_model = by_tenant .. ':' .. job.tenant
    call('ZINCRBY', by_tenant, tokens, job.tenant)
    call('HINCRBY', by_model, 'r' .. usage.model, 1)
    call('HINCRBY', by_model, 'p' .. usage.model, usage.prompt)
    call('HINCRBY', by_model, 'c' .. usage.model, usage.completion)
    call('PEXPIRE', by_tenant, USAGE_KEPT)
    call('PEXPIRE', by_model, USAGE_KEPT)
    Stats.count(job.queue, 'tokens', tokens)
    Queues.spend(Queues.load(job.queue), 'tokens_per_minute', tokens - (job.more.tokens or 0))
  end
end)
