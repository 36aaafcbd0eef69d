-- The live worker invocations. Each has an inbox, a stream of tickets: to run, already started, and to stop.
-- It may be given jobs while `given` is under its credit, in number and in bytes. All four only grow, so
-- that a message which arrives twice changes nothing.
local Workers = ...
local Fields = require('fields')

local WORKER = Fields.declare({
  id = false,
  class = false, -- as in a ticket
  nonce = false, -- of the invocation that has joined as this worker
  credit = false, -- its slots, plus the tickets that it is through with; negative once it wants no more
  given = false, -- how many tickets it has been sent
  byte_credit = false, -- the same two, in the tickets' bytes
  given_bytes = false,
  ends = false, -- when its invocation must
  open_until = false, -- without a sign of life, it gets no jobs after that
})
local ALL = PREFIX .. 'workers'

local function key(id) return PREFIX .. 'worker:' .. id end

function Workers.inbox(id) return PREFIX .. 'inbox:' .. id end
function Workers.id_of(owner) return string.match(owner, '^%S*') end
-- open is the set of a class's workers that have room, by when their invocation ends.
function Workers.open(class) return PREFIX .. 'open:' .. class end

function Workers.new(fields) return setmetatable(fields, WORKER) end

function Workers.load(id)
  local stored = call('HMGET', key(id), 'class', 'nonce', 'credit', 'given', 'byte_credit', 'given_bytes', 'ends', 'open_until')
  if not stored[1] then return false end
  return Workers.new({
    id = id,
    class = stored[1],
    nonce = stored[2],
    credit = stored[3] + 0,
    given = stored[4] + 0,
    byte_credit = stored[5] + 0,
    given_bytes = stored[6] + 0,
    ends = stored[7] + 0,
    open_until = stored[8] + 0,
  })
end

-- A worker under its byte credit takes a job of any size, so a large one is not starved.
function Workers.has_room(worker) return worker.given < worker.credit and worker.given_bytes < worker.byte_credit and worker.open_until > NOW end

-- needed_until is how long a worker must live to take a job. It has 15 s beyond the timeout to store the outcome.
function Workers.needed_until(timeout) return NOW + timeout + 15000 end

-- save keeps the worker on the books at least until the given time.
function Workers.save(worker, until_time)
  -- stylua: ignore
  call('HSET', key(worker.id), 'class', worker.class, 'credit', int(worker.credit), 'given', int(worker.given),
    'byte_credit', int(worker.byte_credit), 'given_bytes', int(worker.given_bytes), 'ends', int(worker.ends), 'open_until', int(worker.open_until))
  call('ZADD', ALL, 'GT', int(until_time), worker.id)
  if Workers.has_room(worker) then
    call('ZADD', Workers.open(worker.class), int(worker.ends), worker.id)
  else
    call('ZREM', Workers.open(worker.class), worker.id)
  end
end

function Workers.join(id, nonce, ends) call('HSET', key(id), 'nonce', nonce, 'ends', int(ends)) end

-- hear gives a worker with a sign of life noted, for save. It gives false for one that is off the books.
function Workers.hear(id, credit, byte_credit)
  local worker = Workers.load(id)
  if not worker then return false end
  local closed = credit < 0 or worker.credit < 0 or string.find(worker.class, '%a1$')
  worker.credit, worker.byte_credit = closed and -1 or math.max(worker.credit, credit), math.max(worker.byte_credit, byte_credit)
  worker.open_until = NOW + math.floor(LEASE / 2)
  return worker
end

-- The cap is far above what a worker can have outstanding.
function Workers.send(id, verb, tickets) call('XADD', Workers.inbox(id), 'MAXLEN', '~', '5000', '*', verb, tickets) end

function Workers.interrupt(owner, ticket)
  local id = Workers.id_of(owner)
  if call('EXISTS', key(id)) == 1 then Workers.send(id, 'stop', ticket) end
end

function Workers.remove(id)
  local class = call('HGET', key(id), 'class')
  if class then call('ZREM', Workers.open(class), id) end
  call('UNLINK', key(id), Workers.inbox(id))
  call('ZREM', ALL, id)
end

-- unread gives the jobs' tickets that were sent after an inbox entry.
function Workers.unread(id, cursor)
  local tickets = {}
  for _, entry in ipairs(call('XRANGE', Workers.inbox(id), '(' .. cursor, '+')) do
    for ticket in string.gmatch(entry[2][1] ~= 'stop' and entry[2][2] or '', '%S+') do
      append(tickets, ticket)
    end
  end
  return tickets
end
