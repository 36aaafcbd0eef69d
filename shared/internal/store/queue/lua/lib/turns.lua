-- Shares a queue's free slots among its priorities and tenants.
local Turns = ...
local Admit = require('admit')
local Circuit = require('circuit')
local Faults = require('faults')
local Index = require('index')
local Lanes = require('lanes')
local Queues = require('queues')
local Record = require('record')
local Repair = require('repair')
local Slots = require('slots')

-- The priority that each of ten turns serves first. A turn that its priority cannot use goes to the highest.
local FAVOURED = { 0, 0, 1, 0, 0, 0, 1, 0, 0, 2 }

-- take_turn admits up to share jobs from one lane, and sends its tenant to the back of the ring. It gives how many.
local function take_turn(queue, priority, tenant, share, metered)
  local ring, index = Lanes.ring(queue.name, priority), Index.of_tenant(queue.name, tenant)
  share = math.min(share, Queues.free_tenant_slots(queue, tenant))
  if share <= 0 then
    Admit.budget = Admit.budget - 1
    call('ZREM', ring, tenant)
    call('ZADD', Lanes.parked(queue.name), Queues.limit(queue, 'tenant_concurrency'), tenant)
    return 0
  end
  local ids = Index.first(index, Index.bounds(priority), share + 1)
  if #ids > share then
    ids[#ids] = nil
    call('ZADD', ring, int(next_seq()), tenant)
  else
    call('ZREM', ring, tenant)
  end
  Admit.budget = Admit.budget - math.max(#ids, 1)
  Record.preload(ids)
  local admitted, name = 0, queue.name
  for i = 1, #ids do
    local job = Record.load(ids[i]) or Repair.salvage(ids[i], tenant)
    if job and job.stage == 'in_lane' and job.priority == priority and job.queue == name and job.tenant == tenant then
      if Faults.guard(job.id, Admit.offer, queue, job, metered) then admitted = admitted + 1 end
    elseif not job or not job.unsaved then
      call('ZREM', index, ids[i]) -- An entry that no job stands behind would block the lane.
    end
  end
  Record.flush()
  return admitted
end

-- choose gives the lane whose turn it is, and how many lanes are known to wait.
local function choose(queue, heads)
  local favoured, chosen_priority, chosen_tenant, lanes = FAVOURED[(queue.turn or 0) + 1], nil, nil, 0
  for priority = 0, 2 do
    local tenant = heads[priority][1]
    if tenant and (not chosen_priority or priority == favoured) then
      chosen_priority, chosen_tenant = priority, tenant
    end
    lanes = lanes + #heads[priority]
  end
  return chosen_priority, chosen_tenant, lanes
end

-- heads_of gives the next tenants of a ring, less the few that a circuit holds.
local function heads_of(queue, priority)
  if not queue.circuits then return call('ZRANGE', Lanes.ring(queue.name, priority), '0', '1') end
  local heads = {}
  for _, tenant in ipairs(call('ZRANGE', Lanes.ring(queue.name, priority), '0', '6')) do
    if not Circuit.over(queue, tenant) then append(heads, tenant) end
  end
  return heads
end

-- take fills up to `free` slots.
function Turns.take(queue, free)
  local heads = {}
  for priority = 0, 2 do
    heads[priority] = heads_of(queue, priority)
  end
  if not choose(queue, heads) then return end
  local room, metered = math.min(free, Slots.room()), Queues.is_metered(queue)

  while room > 0 and Admit.budget > 0 and not Admit.is_throttled(queue, metered) do
    local priority, tenant, lanes = choose(queue, heads)
    if not priority then return end
    local alone = lanes == 1 and not metered
    local admitted = take_turn(queue, priority, tenant, alone and math.min(room, Admit.budget) or 1, metered)
    if lanes > 1 and admitted > 0 then
      queue.turn = ((queue.turn or 0) + 1) % #FAVOURED
      Queues.save(queue)
    end
    room = room - admitted
    if room > 0 then heads[priority] = heads_of(queue, priority) end
  end
end
