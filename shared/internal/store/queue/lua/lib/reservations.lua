-- A call reserves the most that it can cost, from its admission until it is settled. A reservation has its tenant, its
-- payers, the amount and the day, which is the one that the call is charged to. It is kept apart from the job's record, so
-- that losing the record cannot lose the money.
local Reservations = ...
local Fields = require('fields')
local Payers = require('payers')
local Spending = require('spending')
local Unfunded = require('unfunded')

local KEY, changed = PREFIX .. 'reservations', {}

-- hold is for a caller that keeps the reservation itself.
function Reservations.hold(tenant, payers, amount)
  Spending.add(tenant, nil, 0, amount)
  Payers.add(payers, { reserved = amount })
end

function Reservations.make(job, payers, amount)
  changed[job.id] = { tenant = job.tenant, payers = payers, amount = int(amount), day = TODAY }
  Reservations.hold(job.tenant, payers, amount)
end

-- take gives a job's reservation, which the caller must see released, or false.
function Reservations.take(job)
  local reservation = changed[job.id]
  if reservation == nil then reservation = Fields.decode(call('HGET', KEY, job.id)) end
  if reservation then changed[job.id] = false end
  return reservation
end

function Reservations.release(reservation)
  if not reservation then return end
  Spending.add(reservation.tenant, reservation.day, 0, -reservation.amount)
  Payers.add(reservation.payers, { reserved = -reservation.amount })
  if Spending.has_budget(reservation.tenant) then Unfunded.touch(Unfunded.of_tenant(reservation.tenant)) end
  for _, id in ipairs(reservation.payers) do
    if Payers.room(id) then Unfunded.touch(id) end
  end
end

function Reservations.flush()
  local made, taken = {}, {}
  for id, reservation in pairs(changed) do
    append(reservation and made or taken, id, reservation and cjson.encode(reservation) or nil)
  end
  call_with('HSET', KEY, made)
  call_with('HDEL', KEY, taken)
  changed = {}
end
