-- A job holds one of its queue's slots from admission until its attempt ends. Its ticket stands for it
-- meanwhile, in the ready list, the leases and a worker's inbox. Claiming needs nothing but the ticket:
--   ID:TOKEN:CLASS:TIMEOUT:MISSES:KIND:BYTES
-- The token is new at each admission, so a stale worker's ticket matches no job. CLASS ends in
-- a suspect's group size. BYTES is what it weighs on its worker, or 0 for a small one.
local Slots = ...
local Admit = require('admit')
local Circuit = require('circuit')
local Deliveries = require('deliveries')
local Handover = require('handover')
local Lanes = require('lanes')
local Life = require('life')
local Queues = require('queues')
local Rates = require('rates')
local Record = require('record')
local Repair = require('repair')
local Reservations = require('reservations')
local Suspects = require('suspects')
local Takers = require('takers')
local Usage = require('usage')

local find, sub = string.find, string.sub
local issued, ended = {}, {}

-- give admits a job, for the dispatcher or for a taker.
function Slots.give(job, taker)
  Life.move(job, 'admitted')
  local needs, bytes = job.class .. ':' .. job.timeout .. ':0:' .. job.kind .. ':0', 0
  if job.optional then
    bytes = (job.bytes or 0) + (job.parents_bytes or 0) + (job.reply_bytes or 0) + (job.step_bytes or 0)
    needs = job.class .. (job.group_size or '') .. ':' .. job.timeout .. ':' .. int(job.misses or 0) .. ':' .. job.kind .. ':' .. int(bytes)
  end
  job.ticket = job.id .. ':' .. int(next_seq()) .. ':' .. needs
  if taker then return Takers.give(taker, job, bytes) end
  if not (in_use.handover and Handover.take(job, bytes)) then issued[#issued + 1] = job.ticket end
end

-- room is how many more tickets the ready list takes. A long one would undo order and rates.
function Slots.room() return 1000 - call('LLEN', PREFIX .. 'ready') - #issued end

function Slots.end_lease(ticket) ended[#ended + 1] = ticket end

-- drop_unrun is told of a stale ticket whose worker has not run it, and so has called nobody.
function Slots.drop_unrun(ticket)
  Slots.end_lease(ticket)
  Usage.settle_bill(ticket, {})
end

function Slots.release(job)
  local queue = Queues.load(job.queue)
  ended[#ended + 1] = job.ticket
  if job.tokens and job.stage == 'admitted' then Rates.spend(queue, 'tokens_per_minute', -job.tokens) end
  if job.tokens and job.money and job.money.reserved or job.kind == '' then Reservations.release(Reservations.take(job)) end
  if job.group_size then Suspects.remove(job.ticket) end
  if queue.circuits then Circuit.release(queue, job) end
  if Queues.limit(queue, 'tenant_concurrency') then Lanes.unpark(job.queue, job.tenant) end
  Admit.touch(job.queue)
end

-- preload reads the jobs of the tickets in a list, from first on and in steps. It gives their ids in turn.
function Slots.preload(list, first, step)
  local ids, size = {}, 0
  for i = first, #list, step do
    size = size + 1
    ids[size] = sub(list[i], 1, (find(list[i], ':', 1, true) or 0) - 1)
  end
  Record.preload(ids)
  return ids
end

-- holder gives the job of that id if it holds a slot by that ticket.
function Slots.holder(id, ticket)
  local job = Record.load(id) or Repair.salvage(id)
  return job and job.ticket == ticket and (job.stage == 'running' or job.stage == 'admitted') and job
end

function Slots.flush()
  if in_use.handover then Handover.flush() end
  if in_use.deliveries then Deliveries.flush() end
  call_with('ZREM', PREFIX .. 'leases', ended)
  call_with('RPUSH', PREFIX .. 'ready', issued)
  issued, ended = {}, {}
end
