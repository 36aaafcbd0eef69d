-- A worker that finishes jobs gets those that are admitted in their place, already started. That spares each
-- a claim and a start, which is three tenths of what Redis spends on draining. All others go by the dispatcher.
local Handover = ...
local Attempts = require('attempts')
local Workers = require('workers')

local worker, owner, tickets, leases, expires = nil, nil, {}, {}, int(NOW + LEASE)

Handover.count = 0

function Handover.offer_to(its_worker, its_owner)
  worker, owner = its_worker, its_owner
end

-- take starts an admitted job, if the worker can have it.
function Handover.take(job, bytes)
  if job.class ~= worker.class or not Workers.has_room(worker) or worker.ends < Workers.needed_until(job.timeout) then return false end
  if not Workers.runs(worker.kinds, job.kind) then return false end
  -- Were the worker to die before it heard, a job that is not to be repeated would fail without having run.
  if job.optional and (job.group_size or job.fail_if_lost) then return false end
  Attempts.start(job, owner)
  worker.given, worker.given_bytes = worker.given + 1, worker.given_bytes + bytes
  local size = #tickets
  tickets[size + 1], leases[2 * size + 1], leases[2 * size + 2] = job.ticket, expires, job.ticket
  return true
end

function Handover.flush()
  if #tickets == 0 then return end
  call_with('ZADD', PREFIX .. 'leases', leases)
  Workers.send(worker.id, 'started', table.concat(tickets, ' '))
  Handover.count, tickets, leases = Handover.count + #tickets, {}, {}
end
