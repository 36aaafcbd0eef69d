-- A batch is made with its loader, a job that submits its lines. If the loader's
-- id is X, the batch is batch_X and its lines are the jobs X-1, X-2 and so on.
lazily(Batches, function()
  local loaded, touched = {}, {}

  function Batches.is_batch(id) return string.sub(id, 1, 6) == 'batch_' end
  function Batches.key(id) return PREFIX .. 'batch:' .. id end
  function Batches.index(id) return PREFIX .. 'lines:' .. id end
  function Batches.loader(batch) return Record.load(string.sub(batch.id, 7)) end
  function Batches.line(batch, number) return Record.load(string.sub(batch.id, 7) .. '-' .. int(number)) end

  function Batches.load(id)
    if loaded[id] == nil then
      local text = call('GET', Batches.key(id))
      loaded[id] = text and decode(text) or false
    end
    return loaded[id]
  end

  function Batches.visible(id, tenant)
    local batch = Batches.load(id)
    return batch and batch.chore ~= 'erase' and (tenant == '' or batch.tenant == tenant) and batch
  end

  function Batches.save(batch)
    loaded[batch.id] = batch
    call('SET', Batches.key(batch.id), cjson.encode(batch))
  end

  -- touch has commit see whether the batch has ended, or begun again.
  function Batches.touch(id) touched[id] = true end

  -- create takes over the loader's callback: the caller wants to hear of the batch.
  function Batches.create(loader)
    local more = loader.more
    local batch = {
      id = 'batch_' .. loader.id, tenant = loader.tenant, state = 'loading', created = NOW, loaded = 0,
      keep = loader.keep + 0, own_keep = more.own_keep, callback = more.callback, own_scope = more.own_scope, trace = more.trace,
    }
    more.callback = nil
    Batches.save(batch)
    local seq = next_seq()
    call('ZADD', PREFIX .. 'batches', seq, batch.id)
    call('ZADD', PREFIX .. 'batches:' .. batch.tenant, seq, batch.id)
  end

  function Batches.remove(batch)
    loaded[batch.id] = false
    -- With its pins gone, no holder that lets go later can list it as due again.
    call('UNLINK', Batches.key(batch.id), Batches.index(batch.id), PREFIX .. 'pins:' .. batch.id)
    call('ZREM', PREFIX .. 'batches', batch.id)
    call('ZREM', PREFIX .. 'batches:' .. batch.tenant, batch.id)
    call('ZREM', PREFIX .. 'expiries', batch.id)
  end

  -- recognise restores, from its id alone, a salvaged job's part in a batch.
  function Batches.recognise(id, more)
    local loader, line = string.match(id, '^(%w+)%-(%d+)$')
    if loader and Batches.load('batch_' .. loader) then more.batch, more.line = 'batch_' .. loader, tonumber(line) end
    more.loads = Batches.load('batch_' .. id) and true or nil
  end

  function Batches.is_cancelled(job)
    local batch = job.more.batch and Batches.load(job.more.batch)
    return batch and batch.state == 'cancelled'
  end

  -- stop_if_cancelled keeps a line from running before the batch's chore has reached it.
  function Batches.stop_if_cancelled(job)
    if not Batches.is_cancelled(job) then return false end
    Life.stop(job, CANCELLED, 'cancelled', 'its batch was cancelled')
    return true
  end

  -- A failed loader outlives its batch, and must not keep the key to one that is gone.
  local function free_idempotency_key(batch)
    local loader = Batches.loader(batch)
    local key = loader and loader.more.dedupe and PREFIX .. 'dedupe:' .. loader.more.dedupe
    if key and call('GET', key) == loader.id then call('DEL', key) end
  end

  function Batches.start_chore(batch, chore)
    if chore == 'erase' then free_idempotency_key(batch) end
    batch.chore = chore
    Batches.save(batch)
    Chores.add('batch', batch.id)
  end

  function Batches.cancel(batch, state, code, message)
    batch.state, batch.code, batch.message = state, code, message
    Batches.start_chore(batch, 'cancel')
    local loader = Batches.loader(batch)
    if loader and loader.place < DONE then Life.stop(loader, CANCELLED, 'cancelled', 'its batch was cancelled') end
  end

  function Batches.loader_ended(loader)
    local batch = Batches.load('batch_' .. loader.id)
    if not batch or batch.state ~= 'loading' then return end
    local state = loader.place == FAILED and batch.loaded == 0 and 'rejected' or 'cancelled'
    Batches.cancel(batch, state, loader.more.code or 'incomplete', loader.more.message or 'the loader ended before the last line')
  end

  local function settle(batch)
    if batch.state == 'loading' or batch.chore == 'erase' then return end
    local busy = batch.chore or count(Batches.index(batch.id), HIGH, RUNNING) > 0
    if busy and batch.finished then
      batch.state, batch.finished = 'running', nil
      call('ZREM', PREFIX .. 'expiries', batch.id)
    elseif not busy and not batch.finished then
      batch.state, batch.finished = batch.state == 'running' and 'done' or batch.state, NOW
      call('ZADD', PREFIX .. 'expiries', Retention.batch_expiry(batch), batch.id)
      if batch.parent then Chores.add('dependants', batch.id) end
      if batch.callback then Notify.call_back(batch, batch, batch.state) end
    else
      return
    end
    Batches.save(batch)
  end

  -- settle_next looks at one touched batch. It gives false when none is left.
  function Batches.settle_next()
    local id = next(touched)
    if not id then return false end
    touched[id] = nil
    if Batches.load(id) then settle(Batches.load(id)) end
    return true
  end
end)
