-- The state machine: every change of a job's place goes through here, or through
-- detours.lua, which has what few jobs need.
do
  local STATES = { [DONE] = 'done', [FAILED] = 'failed', [CANCELLED] = 'cancelled' }
  local ended_leases = {}

  function Life.state(job) return STATES[job.place] end
  function Life.holds_slot(job) return job.place == ADMITTED or job.place == RUNNING end
  -- A job is not due before its parents, so their delay does not use up its deadline.
  function Life.due(job) return max(job.due + 0, job.more.parents_due or 0) end
  function Life.deadline(job) return (job.more.parents_due and Life.due(job) or job.due) + job.ttl end

  function Life.expiry(job)
    return job.finished + (job.place == FAILED and not job.more.own_keep and FAILED_KEPT or job.keep)
  end

  -- A ticket is an admitted job as the ready list, the leases and the workers know it.
  function Life.ticket(job)
    local more = job.more
    return job.id .. '|' .. job.token .. (more.solo and '|solo' or '|') .. job.class .. '|' .. job.timeout .. '|' .. (more.misses or '0')
  end

  -- holder gives the job whose current token is the ticket's, or nothing.
  function Life.holder(ticket)
    local id, token = string.match(ticket, '^([^|]*)|(%d*)')
    local job = id and (Record.load(id) or Life.salvage(id))
    return job and job.token == token and Life.holds_slot(job) and job or nil
  end

  function Life.preload(tickets, first, step)
    local ids, find, sub = {}, string.find, string.sub
    for i = first, #tickets, step do ids[#ids + 1] = sub(tickets[i], 1, (find(tickets[i], '|', 1, true) or 0) - 1) end
    Record.preload(ids)
  end

  function Life.end_lease(ticket) ended_leases[#ended_leases + 1] = ticket end

  function Life.flush() call_with('ZREM', PREFIX .. 'leases', ended_leases) end

  -- vacate frees whatever the job occupies in its queue. The caller gives it a new place.
  function Life.vacate(job)
    if Life.holds_slot(job) then
      Life.end_lease(Life.ticket(job))
      Admit.release(job)
    end
    if job.more.route then call('ZREM', PREFIX .. 'movable:' .. job.queue, job.id) end
    job.place = HELD
    Record.save(job)
  end

  function Life.next_timer(job)
    local time, more = Life.deadline(job), job.more
    return next(more) and min(time, more.hold_until or time, more.abandon_at or time, more.route and Life.moves_on_at(job) or time) or time
  end

  -- held_by gives what keeps a waiting job out of its lane, if anything, and until when.
  function Life.held_by(job)
    local more = job.more
    if more.hold_until and more.hold_until > NOW then return more.hold, more.hold_until end
    if more.after and call('EXISTS', PREFIX .. 'waits:' .. job.id) == 1 then return 'dependencies' end
    if more.order and not Life.heads_order(job) then return 'order' end
  end

  -- advance puts a HELD job into its lane, unless something still holds it.
  function Life.advance(job)
    local more, reason = job.more, Life.held_by(job)
    if more.hold_until and more.hold_until <= NOW then more.hold, more.hold_until = nil, nil end
    job.retime = true
    Record.save(job)
    if more.route and Life.next_step(job) and (not reason or reason == 'backoff') then
      more.step_since = more.step_since or NOW
      call('ZADD', PREFIX .. 'movable:' .. job.queue, job.seq, job.id)
    end
    if not reason then
      job.place = job.priority
      Admit.enter(job)
    end
  end

  -- begin starts a new or retried job on its way.
  function Life.begin(job)
    job.seq, job.place = int(next_seq()), HELD
    if job.more.route then Life.take_step(job, 1) end
    if job.more.batch then Batches.touch(job.more.batch) end
    Record.save(job)
    if job.more.order then Life.join_order(job) end
    if job.more.after and not Dependencies.await(job) then return end
    if job.due ~= NOW_TEXT and job.due + 0 > NOW then job.more.hold, job.more.hold_until = 'scheduled', job.due + 0 end
    Life.advance(job)
  end

  function Life.run(job, owner)
    if job.started == '' then Stats.observe(job.queue, 'wait', NOW - job.due) end
    job.place, job.owner, job.started = RUNNING, owner, NOW_TEXT
    Record.save(job)
  end

  function Life.finalize(job, place, code, message)
    Life.vacate(job)
    local more = job.more
    job.place, job.finished = place, NOW_TEXT
    Stats.count(job.queue, STATES[place], 1)
    if code then more.code, more.message, more.hold, more.hold_until = code, message, nil, nil end
    if place == FAILED then
      Retention.index_cause(job)
      Notify.count_failure(job)
    end
    if not next(more) then return end
    if more.order then Life.leave_order(job) end
    if more.after then call('UNLINK', PREFIX .. 'waits:' .. job.id) end
    if place == DONE and (more.after or more.uses) then Retention.unpin_all(job) end
    if more.parent then Chores.add('dependants', job.id) end
    if more.batch then Batches.touch(more.batch) end
    if more.loads then Batches.loader_ended(job) end
    if more.callback then Notify.call_back(job, more, STATES[place]) end
  end
end
