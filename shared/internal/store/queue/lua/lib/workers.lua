-- The live worker invocations. Each has an inbox, a stream of tickets to run and
-- to stop. It may be given jobs while given < credit: both only grow, so that a
-- message which arrives twice changes nothing.
lazily(Workers, function()
  local ALL = PREFIX .. 'workers'

  function Workers.key(id) return PREFIX .. 'worker:' .. id end
  -- The workers of a class that have room, by when their invocation ends.
  function Workers.open(class) return PREFIX .. 'open:' .. class end

  function Workers.load(id)
    local fields = call('HMGET', Workers.key(id), 'class', 'credit', 'given', 'ends', 'open_until', 'nonce')
    return fields[1] and {
      id = id, class = fields[1], credit = tonumber(fields[2]), given = tonumber(fields[3]),
      ends = tonumber(fields[4]), open_until = tonumber(fields[5]), nonce = fields[6],
    }
  end

  function Workers.has_room(worker) return worker.given < worker.credit and worker.open_until > NOW end

  -- save keeps the worker on the books at least until the given time.
  function Workers.save(worker, until_time)
    call('HSET', Workers.key(worker.id), 'class', worker.class, 'credit', int(worker.credit), 'given', int(worker.given),
      'ends', int(worker.ends), 'open_until', int(worker.open_until))
    call('ZADD', ALL, 'GT', int(until_time), worker.id)
    if Workers.has_room(worker) then
      call('ZADD', Workers.open(worker.class), int(worker.ends), worker.id)
    else
      call('ZREM', Workers.open(worker.class), worker.id)
    end
  end

  -- hear notes a sign of life. A negative credit means that the worker wants no more jobs.
  function Workers.hear(id, credit)
    local worker = Workers.load(id)
    if not worker then return false end
    local closed = credit < 0 or worker.credit < 0 or string.sub(worker.class, 1, 4) == 'solo'
    worker.credit, worker.open_until = closed and -1 or max(worker.credit, credit), NOW + floor(LEASE / 2)
    Workers.save(worker, NOW + LEASE)
    return true
  end

  -- The cap is far above what a worker can have outstanding.
  function Workers.send(id, verb, tickets)
    call('XADD', inbox_key(id), 'MAXLEN', '~', '5000', '*', verb, tickets)
  end

  function Workers.interrupt(owner, ticket)
    local id = string.match(owner, '^%S*')
    if call('EXISTS', Workers.key(id)) == 1 then Workers.send(id, 'stop', ticket) end
  end

  function Workers.remove(id)
    local class = call('HGET', Workers.key(id), 'class')
    if class then call('ZREM', Workers.open(class), id) end
    call('UNLINK', Workers.key(id), inbox_key(id))
    call('ZREM', ALL, id)
  end

  -- unread gives the tickets sent to run after an inbox entry.
  function Workers.unread(id, cursor)
    local tickets = {}
    for _, entry in ipairs(call('XRANGE', inbox_key(id), '(' .. cursor, '+')) do
      if entry[2][1] == 'run' then
        for ticket in string.gmatch(entry[2][2], '%S+') do tickets[#tickets + 1] = ticket end
      end
    end
    return tickets
  end
end)
