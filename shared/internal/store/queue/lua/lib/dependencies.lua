-- `after`: a dependant waits for the parents in its waits set. A parent finds its
-- dependants among the jobs that pin it.
lazily(Dependencies, function()
  local function waits(job) return PREFIX .. 'waits:' .. job.id end

  function Dependencies.parent(id)
    return Batches.is_batch(id) and Batches.load(id) or Record.load(id)
  end

  -- outcome gives a parent's final state, or nil while it has none.
  local function outcome(id)
    local parent = Dependencies.parent(id)
    if not parent then return 'deleted' end
    if parent.place then return Life.state(parent) end
    return parent.finished and parent.state or nil
  end

  -- blocker gives the first parent that ended other than done, and how.
  function Dependencies.blocker(job)
    for _, id in ipairs(job.more.after or {}) do
      local state = outcome(id)
      if state and state ~= 'done' then return id, state end
    end
  end

  local function end_with(job, parent_id, state)
    job.more.blocked = true
    if state == 'failed' or state == 'rejected' then
      local parent = Dependencies.parent(parent_id)
      Life.finalize(job, FAILED, 'dependency_failed', parent_id .. ' failed with ' .. ((parent.more or parent).code or state))
    else
      Life.finalize(job, CANCELLED, 'dependency_cancelled', parent_id .. ' was ' .. state)
    end
  end

  -- await makes a beginning job wait for its parents. It gives false if that ended the job.
  function Dependencies.await(job)
    local blocker, state = Dependencies.blocker(job)
    if blocker then
      end_with(job, blocker, state)
      return false
    end
    local unfinished = {}
    for _, id in ipairs(job.more.after) do
      if not outcome(id) then
        unfinished[#unfinished + 1] = id
        local parent = Dependencies.parent(id)
        if parent.due and Life.due(parent) > Life.due(job) then job.more.parents_due = Life.due(parent) end
      end
    end
    call_with('SADD', waits(job), unfinished)
    return true
  end

  local function work_of_saving(job) return 1 + #job.body / 4096 + (job.more.callback and 1 or 0) end

  -- work is what changing a job takes from a chore's budget: its whole record is
  -- copied, and each of its parents and files may be looked at.
  function Dependencies.work(job)
    return work_of_saving(job) + (#(job.more.after or {}) + #(job.more.uses or {})) / 2
  end

  -- review brings one dependant up to date with a parent, and gives the work that took.
  function Dependencies.review(id, parent_id)
    local job, state = Record.load(id), outcome(parent_id)
    if not job or not job.more.after then return 1 end
    if job.place == HELD and state and call('SREM', waits(job), parent_id) == 1 then
      if state == 'done' then Life.advance(job) else end_with(job, parent_id, state) end
    elseif job.more.blocked and (not state or state == 'done') then
      if not Dependencies.blocker(job) and not Batches.is_cancelled(job) then Life.revive(job) end
      return Dependencies.work(job)
    end
    return work_of_saving(job) + #job.more.after / 20
  end
end)
