-- Leases tickets and puts them into workers' inboxes, with a few calls however many there are.
local Deliveries = ...
local Workers = require('workers')

local deliveries, by_worker, leases = {}, {}, {}

function Deliveries.add(worker, ticket, bytes, expires)
  local delivery = by_worker[worker]
  if not delivery then
    delivery = { worker = worker, tickets = {}, leased_until = 0 }
    by_worker[worker], deliveries[#deliveries + 1] = delivery, delivery
  end
  worker.given, worker.given_bytes = worker.given + 1, worker.given_bytes + bytes
  delivery.leased_until = math.max(delivery.leased_until, expires)
  append(delivery.tickets, ticket)
  append(leases, int(expires), ticket)
end

function Deliveries.flush()
  -- Redis keeps a small sorted set as a flat list, which it searches from the start
  -- for every member. Holding a long member, however briefly, makes it a skip list for good.
  local long = #leases > 16 and string.rep('-', 65)
  if long then call('ZADD', PREFIX .. 'leases', '0', long) end
  call_with('ZADD', PREFIX .. 'leases', leases)
  if long then call('ZREM', PREFIX .. 'leases', long) end
  for _, delivery in ipairs(deliveries) do
    local worker = delivery.worker
    Workers.save(worker, delivery.leased_until)
    Workers.send(worker.id, 'run', table.concat(delivery.tickets, ' '))
    if worker.class == 'remote' then call('PUBLISH', Workers.inbox(worker.id), '') end
  end
  deliveries, by_worker, leases = {}, {}, {}
end
