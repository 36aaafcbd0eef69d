-- A part is the lines of a pool that go into one provider's batch. A job of Sluice's own, its carrier, takes it there and
-- back, and has its id. The carrier belongs to no user's tenant, so that it outlasts a batch that is deleted or erased.
local Parts = ...
local Batches = require('batches')
local Carried = require('carried')
local Chores = require('chores')
local Fields = require('fields')
local Job = require('job')
local Life = require('life')
local Pools = require('pools')
local Record = require('record')
local Signals = require('signals')
local Suspension = require('suspension')

local PART = Fields.declare({
  id = false,
  pool = false,
  -- As its pool has them.
  batch = false,
  tenant = false,
  queue = false,
  kind = false,
  model = false,
  -- Of the lines that it has taken.
  lines = false,
  wanted = false, -- how many would still take an answer
  first = false, -- the lowest position
  last = false,
  items = false,
  bytes = false,
  tokens = false,
  share = false, -- of the price that they pay
  created = false,
  live_at = false, -- when the first goes live
  is_sealed = false,
  -- Told by its carrier.
  sent = false, -- the provider may have been asked for a batch
  accepted = false,
  provider_id = false,
  state = false,
  answered = false,
  code = false, -- the latest trouble
  message = false,
  pauses = false, -- numbers the carrier's waits
  -- Its end.
  rest = false, -- what becomes of the lines without an outcome: see Rest in Go
  drains = false, -- the pool's lines go live too
  is_empty = false, -- every line is settled
  is_dropped = false, -- its carrier has ended
})
local CARRIER = 'batch.carry|batch|sluice%%3Abatches|1|io|600000|10|86400000|%d'
local OVERTIME, LEAST_WEIGHT = 7 * DAY, 8 * 1024 * 1024
local loaded, unsaved = {}, {}

function Parts.key(batch_id) return PREFIX .. 'parts:' .. batch_id end

local function batch_of(id)
  local loader = string.match(id, '^carry_(%w+)_%d+$')
  return loader and 'batch_' .. loader
end

function Parts.load(id)
  if loaded[id] == nil then loaded[id] = batch_of(id) and Fields.decode(call('HGET', Parts.key(batch_of(id)), id), PART) or false end
  return loaded[id]
end

function Parts.save(part) unsaved[part.id] = part end

-- weight keeps a worker to as many of a pool's carriers as its memory and its disk have room for.
function Parts.weight(pool) return LEAST_WEIGHT + pool.heaviest end

-- begin makes a pool's next gatherer.
function Parts.begin(pool)
  local id = 'carry_' .. string.sub(pool.batch, 7) .. '_' .. int(next_seq())
  local part = setmetatable({ id = id, pool = pool.id, created = NOW, lines = 0, wanted = 0, items = 0, bytes = 0, tokens = 0 }, PART)
  for _, name in ipairs({ 'batch', 'tenant', 'queue', 'kind', 'model', 'code', 'message' }) do
    part[name] = pool[name]
  end
  loaded[id], unsaved[id], pool.gatherer, pool.parts = part, part, id, pool.parts + 1
  Pools.save(pool)
  local carrier = Job.draft(id, string.format(CARRIER, pool.deadline + OVERTIME), { carries = true, reply_bytes = Parts.weight(pool) })
  Record.write(carrier, 'request', '\n' .. cjson.encode({ batch = pool.batch }))
  Life.begin(carrier)
end

-- hand_over lets the next part be gathered.
function Parts.hand_over(part, pool)
  if pool.gatherer ~= part.id then return end
  pool.gatherer = nil
  Pools.save(pool)
  if call('EXISTS', Pools.lines(pool.id)) == 1 then Parts.begin(pool) end
end

-- accept is told that the provider has passed a part. Only then is the next one sent, which may not fit beside it.
function Parts.accept(part, pool)
  if part.accepted or part.rest then return end
  part.accepted, pool.out, pool.most_tokens = true, pool.out + 1, pool.most_tokens and math.min(2 * pool.most_tokens, 1e12)
  pool.refusals, pool.is_crowded, pool.code, pool.message = nil, nil, nil, nil
  Pools.save(pool)
  Parts.hand_over(part, pool)
end

-- let_go is told of a line that would take no answer from its part any more. With the last, the carrier hears of it.
function Parts.let_go(job)
  local part = Parts.load(job.part)
  job.part = nil
  if not part then return end
  part.wanted = part.wanted - 1
  Parts.save(part)
  local carrier = part.wanted == 0 and part.is_sealed and not part.rest and Record.load(part.id)
  if not carrier or Life.FINAL[carrier.stage] then return end
  Signals.add(carrier, 'unwanted', '{"payload":null}', '', '')
  if carrier.hold == 'signal' then Suspension.review(carrier) end
end

local function turn_away(part, pool, ending)
  pool.refusals, pool.code, pool.message = (pool.refusals or 0) + 1, part.code, part.message
  pool.resume_at = NOW + (ending.pause or 0) * math.min(pool.refusals, 10)
  if ending.crowded then
    pool.is_crowded, pool.most_tokens = true, math.floor(part.tokens / 2)
  end
end

-- close takes an Ending of Go. Only the first counts.
function Parts.close(part, ending)
  if part.rest then return end
  local pool = Pools.load(part.pool)
  part.rest, part.is_sealed, part.code, part.message = ending.rest, true, ending.code or false, ending.message or false
  part.drains = ending.refused and pool.gatherer == part.id
  if part.accepted then pool.out = pool.out - 1 end
  if part.rest == 'again' then turn_away(part, pool, ending) end
  Parts.save(part)
  Pools.save(pool)
  if not part.drains then Parts.hand_over(part, pool) end
  Chores.add('part', part.id)
end

-- forget is told that a batch is gone. Parts that are under way go with the last of them.
function Parts.forget(batch_id)
  if Pools.any(batch_id) then return end
  call('UNLINK', Parts.key(batch_id))
  for id in pairs(unsaved) do
    if batch_of(id) == batch_id then unsaved[id] = nil end
  end
end

-- retire leaves a part that is over for its batch to show, unless its lines have gone into another.
function Parts.retire(part)
  Parts.save(part)
  if not (part.is_empty and part.is_dropped) then return end
  if part.rest == 'again' or part.lines == 0 and not part.code then
    loaded[part.id], unsaved[part.id] = false, nil
    call('HDEL', Parts.key(part.batch), part.id)
  end
  local pool = Pools.load(part.pool)
  pool.parts = pool.parts - 1
  Pools.save(pool)
  if pool.parts > 0 then return end
  Pools.remove(pool)
  if not Batches.load(part.batch) then Parts.forget(part.batch) end
end

-- carrier_ended lets no line wait for one that has failed or been cancelled.
function Parts.carrier_ended(carrier)
  local part = Parts.load(carrier.id)
  if not part or part.is_dropped then return end
  local message = 'the job that carried its batch has ended: ' .. (carrier.message or '')
  Parts.close(part, { rest = part.sent and 'lost' or 'live', refused = true, code = Carried.UNANSWERED, message = message })
  part.is_dropped = true
  Parts.retire(part)
end

function Parts.flush()
  for id, part in pairs(unsaved) do
    call('HSET', Parts.key(part.batch), id, Fields.encode(part))
  end
  unsaved = {}
end
