-- Shares a queue's free slots among its priorities and tenants.
local Turns = ...
local Admit = require('admit')
local Circuit = require('circuit')
local Faults = require('faults')
local Index = require('index')
local Lanes = require('lanes')
local Plans = require('plans')
local Queues = require('queues')
local Record = require('record')
local Repair = require('repair')
local Sidelanes = require('sidelanes')
local Slots = require('slots')

-- The priority that each of ten turns serves first. A turn that its priority cannot use goes to the highest.
local FAVOURED = { 0, 0, 1, 0, 0, 0, 1, 0, 0, 2 }

-- first_in_line gives up to `share` of a tenant's next jobs for the open needs, each one's need if several are open, and whether more wait.
local function first_in_line(queue, priority, tenant, open, share)
  local ids, need_of, more = {}, {}, false
  for _, lane in ipairs(open) do
    local most = math.min(share, lane.room)
    local found = Index.first(Lanes.index(queue.name, tenant, lane.need), Index.bounds(priority), most + 1)
    more = more or #found > most
    found[most + 1] = nil
    if #open == 1 then
      Record.preload(found)
      return found, need_of, more
    end
    for _, id in ipairs(found) do
      ids[#ids + 1], need_of[id] = id, lane.need
    end
  end
  Record.preload(ids)
  local seq_of = {}
  for _, id in ipairs(ids) do
    seq_of[id] = Record.load(id) and Record.load(id).seq + 0 or 0
  end
  table.sort(ids, function(a, b) return seq_of[a] < seq_of[b] end)
  return { unpack(ids, 1, math.min(#ids, share)) }, need_of, more or #ids > share
end

-- take_turn admits up to share of one tenant's jobs of a priority, and sends it to the back of the rings. It gives how many.
local function take_turn(queue, priority, tenant, open, share, metered)
  local name, ids, need_of, more = queue.name, {}, nil, false
  share = math.min(share, Queues.free_tenant_slots(queue, tenant))
  if share > 0 then
    ids, need_of, more = first_in_line(queue, priority, tenant, open, share)
  else
    call('ZADD', Lanes.parked(name), Queues.limit(queue, 'tenant_concurrency'), tenant)
  end
  local turn = more and int(next_seq())
  for _, lane in ipairs(open) do
    local ring = Lanes.ring(name, priority, lane.need)
    if more then
      call('ZADD', ring, 'XX', turn, tenant)
    else
      call('ZREM', ring, tenant)
    end
  end
  Admit.budget = Admit.budget - math.max(#ids, 1)
  local admitted = 0
  for i = 1, #ids do
    local job, need = Record.load(ids[i]) or Repair.salvage(ids[i], tenant), need_of[ids[i]] or open[1].need
    if job and job.stage == 'in_lane' and job.priority == priority and job.queue == name and job.tenant == tenant and Lanes.need_of(job) == need then
      if Faults.guard(job.id, Admit.offer, queue, job, need, metered) then admitted = admitted + 1 end
    elseif need ~= Lanes.COMMON then
      Sidelanes.forget(name, tenant, need, ids[i])
    elseif not job or not job.unsaved then
      call('ZREM', Index.of_tenant(name, tenant), ids[i]) -- An entry that no job stands behind would block the lane.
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

-- heads_of gives the next tenants of a priority's open rings, less the few that a circuit holds.
local function heads_of(queue, priority, open)
  if #open == 1 and not queue.circuits then return call('ZRANGE', Lanes.ring(queue.name, priority, open[1].need), '0', '1') end
  local heads, turn_of = {}, {}
  for _, lane in ipairs(open) do
    local ring = call('ZRANGE', Lanes.ring(queue.name, priority, lane.need), '0', '6', 'WITHSCORES')
    for i = 1, #ring, 2 do
      local tenant = ring[i]
      if not turn_of[tenant] and not (queue.circuits and Circuit.over(queue, tenant)) then append(heads, tenant) end
      turn_of[tenant] = math.min(turn_of[tenant] or math.huge, ring[i + 1] + 0)
    end
  end
  table.sort(heads, function(a, b) return turn_of[a] < turn_of[b] end)
  return heads
end

local function all_heads(queue)
  local open = Lanes.open(queue)
  return { [0] = heads_of(queue, 0, open), heads_of(queue, 1, open), heads_of(queue, 2, open) }, open
end

-- take fills up to `free` slots.
function Turns.take(queue, free)
  local has_side_lanes, heads, open = queue.needs, all_heads(queue)
  if not choose(queue, heads) then return end
  local room, metered = namespace.dispatcher_live and math.min(free, Slots.room()) or free, Queues.is_metered(queue)

  while room > 0 and Admit.budget > 0 and not Admit.is_throttled(queue, metered) do
    local priority, tenant, lanes = choose(queue, heads)
    if not priority then return end
    local alone = lanes == 1 and not metered and not (namespace.has_plans and Plans.of(tenant).requests_per_minute)
    local admitted = take_turn(queue, priority, tenant, open, alone and math.min(room, Admit.budget) or 1, metered)
    if lanes > 1 and admitted > 0 then
      queue.turn = ((queue.turn or 0) + 1) % #FAVOURED
      Queues.save(queue)
    end
    room = room - admitted
    if room > 0 and has_side_lanes then
      heads, open = all_heads(queue)
    elseif room > 0 then
      heads[priority] = heads_of(queue, priority, open)
    end
  end
end
