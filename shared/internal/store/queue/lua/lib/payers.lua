-- A call's payers are its job, the jobs above that, and the batch that the topmost is a line of. Each has `money`, with any of
--   cost       of its calls that have a price
--   wasted     the part of that whose answers nobody got
--   reserved   the most that its calls in flight can add
--   unpriced   how many calls had no price
local Payers = ...
local Batches = require('batches')
local Record = require('record')

local unsaved = {}

-- load gives false for one that is gone.
function Payers.load(id)
  if Batches.is_batch(id) then return Batches.load(id) end
  return Record.load(id)
end

-- of gives their ids, from the job upwards.
function Payers.of(job)
  local ids = { job.id }
  while job and job.parent do
    append(ids, job.parent)
    job = Record.load(job.parent)
  end
  if job and job.batch then append(ids, job.batch) end
  return ids
end

function Payers.save(payer)
  if not Batches.is_batch(payer.id) then return Record.save(payer) end
  unsaved[payer.id] = true
end

-- add takes amounts by their names in `money`.
function Payers.add(ids, amounts)
  for _, id in ipairs(ids) do
    local payer = Payers.load(id)
    if payer then
      local money = payer.money or {}
      for name, amount in pairs(amounts) do
        local sum = (money[name] or 0) + amount
        money[name] = (sum > 0 or name == 'cost') and int(sum) or nil
      end
      payer.money = next(money) and money or nil
      Payers.save(payer)
    end
  end
end

-- room gives what is left under a payer's max_cost and how much of that is not reserved, or nothing if it has none.
function Payers.room(id)
  local payer = Payers.load(id)
  if not (payer and payer.max_cost) then return nil end
  local left = payer.max_cost - (payer.money and payer.money.cost or 0)
  return left, left - (payer.money and payer.money.reserved or 0)
end

function Payers.flush()
  for id in pairs(unsaved) do
    if Batches.load(id) then Batches.save(Batches.load(id)) end
  end
  unsaved = {}
end
