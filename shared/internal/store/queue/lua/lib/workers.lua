-- The live workers. Each has an inbox, a stream of tickets: to run, already started, and to stop.
-- It may be given jobs while `given` is under its credit, in number and in bytes. All four only grow, so
-- that a message which arrives twice changes nothing.
local Workers = ...
local Fields = require('fields')

local WORKER = Fields.declare({
  id = false,
  class = false, -- as in a ticket
  kinds = false, -- those that it runs, each between spaces; or '' for any
  process = false, -- the name of a taker's: see takers.lua
  digest = false, -- of a standing worker's configuration
  nonce = false, -- of the invocation that has joined as this worker
  credit = false, -- its slots, plus the tickets that it is through with; negative once it wants no more
  given = false, -- how many tickets it has been sent
  byte_credit = false, -- the same two, in the tickets' bytes
  given_bytes = false,
  ends = false, -- when it must
  open_until = false, -- without a sign of life, it gets no jobs after that
})
local ALL, loaded = PREFIX .. 'workers', {}

-- A remote lease outlasts an outage of four leases that begins just as a heartbeat is due.
Workers.REMOTE_LEASE = 4 * LEASE + math.ceil(2 * LEASE / 3)

local function key(id) return PREFIX .. 'worker:' .. id end

function Workers.inbox(id) return PREFIX .. 'inbox:' .. id end
function Workers.id_of(owner) return string.match(owner, '^%S*') end
-- shares_process takes an id or an owner. Only a Lambda invocation has a process to itself.
function Workers.shares_process(id) return string.sub(id, 1, 1) == '+' end
function Workers.runs(kinds, kind) return kinds == '' or string.find(kinds, ' ' .. kind .. ' ', 1, true) ~= nil end

-- open is a set of the workers that have room, by when they end: a class's launched ones, the standing ones, or a kind's remote ones.
function Workers.open(name) return PREFIX .. 'open:' .. name end

local function open_sets(worker)
  if worker.class ~= 'remote' then return { Workers.open(worker.process and 'standing' or worker.class) } end
  local sets = {}
  for kind in string.gmatch(worker.kinds, '%S+') do
    append(sets, Workers.open('remote:' .. kind))
  end
  return sets
end

-- new stores what never changes. save must follow.
function Workers.new(fields)
  local worker = setmetatable(fields, WORKER)
  call('HSET', key(worker.id), 'class', worker.class, 'kinds', worker.kinds, 'process', worker.process or '', 'digest', worker.digest or '')
  loaded[worker.id] = worker
  return worker
end

local function read(id)
  -- stylua: ignore
  local stored = call('HMGET', key(id), 'class', 'kinds', 'process', 'digest', 'nonce',
    'credit', 'given', 'byte_credit', 'given_bytes', 'ends', 'open_until')
  if not stored[6] then return false end
  return setmetatable({
    id = id,
    class = stored[1],
    kinds = stored[2] or '',
    process = stored[3] ~= '' and stored[3],
    digest = stored[4],
    nonce = stored[5],
    credit = stored[6] + 0,
    given = stored[7] + 0,
    byte_credit = stored[8] + 0,
    given_bytes = stored[9] + 0,
    ends = stored[10] + 0,
    open_until = stored[11] + 0,
  }, WORKER)
end

function Workers.load(id)
  loaded[id] = loaded[id] or read(id)
  return loaded[id]
end

-- A worker under its byte credit takes a job of any size, so a large one is not starved.
function Workers.has_room(worker) return worker.given < worker.credit and worker.given_bytes < worker.byte_credit and worker.open_until > NOW end

-- needed_until is how long a worker must live to take a job. It has 15 s beyond the timeout to store the outcome.
function Workers.needed_until(timeout) return NOW + timeout + 15000 end

-- save keeps the worker on the books at least until the given time.
function Workers.save(worker, until_time)
  -- stylua: ignore
  call('HSET', key(worker.id), 'credit', int(worker.credit), 'given', int(worker.given), 'byte_credit', int(worker.byte_credit),
    'given_bytes', int(worker.given_bytes), 'ends', int(worker.ends), 'open_until', int(worker.open_until))
  call('ZADD', ALL, 'GT', int(until_time), worker.id)
  local has_room = Workers.has_room(worker)
  for _, set in ipairs(open_sets(worker)) do
    if has_room then
      call('ZADD', set, int(worker.ends), worker.id)
    else
      call('ZREM', set, worker.id)
    end
  end
end

function Workers.join(worker, nonce, ends)
  worker.nonce, worker.ends = nonce, ends
  call('HSET', key(worker.id), 'nonce', nonce)
end

-- hear gives a worker with a sign of life noted, for save. It gives false for one that is off the books.
function Workers.hear(id, credit, byte_credit)
  local worker = Workers.load(id)
  if not worker then return false end
  local closed = credit < 0 or worker.credit < 0 or string.find(worker.class, '%a1$')
  worker.credit, worker.byte_credit = closed and -1 or math.max(worker.credit, credit), math.max(worker.byte_credit, byte_credit)
  worker.open_until = NOW + math.floor(LEASE / 2)
  return worker
end

-- close_invocations lets each Lambda invocation finish what it has, and gives it no more.
function Workers.close_invocations()
  for _, id in ipairs(call('ZRANGE', ALL, 0, -1)) do
    local worker = not Workers.shares_process(id) and Workers.load(id)
    if worker then
      worker.credit = -1
      Workers.save(worker, NOW)
    end
  end
end

-- The cap is far above what a worker can have outstanding.
function Workers.send(id, verb, tickets) call('XADD', Workers.inbox(id), 'MAXLEN', '~', '5000', '*', verb, tickets) end

function Workers.interrupt(owner, ticket)
  local id = Workers.id_of(owner)
  if call('EXISTS', key(id)) == 1 then Workers.send(id, 'stop', ticket) end
end

function Workers.remove(id)
  local worker = Workers.load(id)
  for _, set in ipairs(worker and open_sets(worker) or {}) do
    call('ZREM', set, id)
  end
  loaded[id] = nil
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
