-- A queue's limits and running state, kept as one JSON object.
local Queues = ...
local Fields = require('fields')
local Index = require('index')

local QUEUE = Fields.declare({
  name = false,
  -- As configured. A limit of zero is none.
  concurrency = false,
  tenant_concurrency = false,
  requests_per_minute = false,
  tokens_per_minute = false,
  max_backlog = false,
  tenant_backlog = false,
  hours = false, -- see hours.lua
  circuit_failures = false, -- how many in a row open the circuit
  circuit_wait = false, -- ms until the first probe
  -- Set through the API.
  overrides = false, -- limits by name, in place of the configured ones
  paused = false,
  declared = false, -- it is a remote kind's, and this is its configuration where the file is silent
  -- Running state.
  needs = false, -- how many jobs wait in its side lanes, by their need
  buckets = false, -- by the rate's name: the level, and when it was that
  turn = false, -- which of the ten turns is next
  cool_until = false, -- the provider has asked for no calls before then
  cool_downs = false, -- how many have come with no success between them
  earned = false, -- since its provider was crowded, it has a slot for each SUCCESSES_A_SLOT of these
  failures = false, -- how many have come in a row
  failing = false, -- how many of those were each tenant's, for the first few tenants
  failing_since = false, -- when the first of those calls began
  failing_with = false, -- the latest one's code
  recovered_seq = false, -- the sequence number at the last success that followed a failure
  closed_at = false, -- when a circuit last closed
  gates = false, -- when it last shut and opened, once a traced job has waited in it: see spans.lua
  circuits = false, -- the open ones, by the tenant that each holds: see circuit.lua
})
local loaded, unsaved = {}, {}

function Queues.load(name)
  loaded[name] = loaded[name]
    or Fields.decode(call('GET', PREFIX .. 'queue:' .. name), QUEUE)
    or setmetatable({ name = name, concurrency = 1 }, QUEUE)
  return loaded[name]
end

function Queues.names() return call('SMEMBERS', PREFIX .. 'queues') end
function Queues.save(queue) unsaved[queue.name] = queue end

function Queues.configure(queue, configuration)
  for name, value in pairs(configuration) do
    queue[name] = value
  end
  Queues.save(queue)
end

-- only_limit tells the shortcut the concurrency, or that the queue is paused. It is empty
-- for a queue with any other limit or state, so that a new field keeps the shortcut out.
local function only_limit(queue)
  local harmless = {
    name = 1,
    concurrency = 1,
    paused = 1,
    declared = 1,
    turn = 1,
    failures = 1,
    failing = 1,
    failing_since = 1,
    failing_with = 1,
    recovered_seq = 1,
    closed_at = 1,
    gates = 1,
    circuit_failures = 1,
    circuit_wait = 1,
  }
  for name, value in pairs(queue) do
    if value and value ~= 0 and not harmless[name] then return '' end
  end
  return queue.paused and 'paused' or int(queue.concurrency)
end

function Queues.flush()
  for name, queue in pairs(unsaved) do
    local key = PREFIX .. 'queue:' .. name
    call('MSET', key, Fields.encode(queue), key .. ':only_limit', only_limit(queue))
  end
end

-- limit gives false where there is none.
function Queues.limit(queue, name)
  local value = queue.overrides and queue.overrides[name] or queue[name]
  return value ~= 0 and value
end

function Queues.is_metered(queue) return Queues.limit(queue, 'requests_per_minute') or Queues.limit(queue, 'tokens_per_minute') end
function Queues.cooling_until(queue) return queue.cool_until and queue.cool_until > NOW and queue.cool_until end

local SUCCESSES_A_SLOT = 10
local function slots_taken(queue) return Index.count(Index.of_queue(queue.name), Index.SLOTS) end

function Queues.free_slots(queue)
  local slots = Queues.limit(queue, 'concurrency')
  return (queue.earned and math.min(slots, math.floor(queue.earned / SUCCESSES_A_SLOT)) or slots) - slots_taken(queue)
end

-- thin_out is for a provider that could not hold what was running. Half as many run from now on.
function Queues.thin_out(queue)
  queue.earned = math.min(queue.earned or math.huge, math.max(math.floor(slots_taken(queue) / 2), 1) * SUCCESSES_A_SLOT)
  Queues.save(queue)
end

-- hear_success ends a row of cool-downs, and wins back a little of what thin_out took.
function Queues.hear_success(queue)
  queue.cool_downs = nil
  queue.earned = queue.earned and queue.earned + 1 < Queues.limit(queue, 'concurrency') * SUCCESSES_A_SLOT and queue.earned + 1 or nil
  Queues.save(queue)
end

function Queues.free_tenant_slots(queue, tenant)
  local limit = Queues.limit(queue, 'tenant_concurrency')
  return limit and limit - Index.count(Index.of_tenant(queue.name, tenant), Index.SLOTS) or math.huge
end
