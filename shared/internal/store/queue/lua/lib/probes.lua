-- Chooses the job that tries a provider while a circuit is open. The jobs that opened it may be at fault,
-- and so may their neighbours in line. So one that has not failed goes first: a newcomer, or one from anywhere in line.
local Probes = ...
local Admit = require('admit')
local Circuit = require('circuit')
local Faults = require('faults')
local Index = require('index')
local Lanes = require('lanes')
local Queues = require('queues')
local Quotas = require('quotas')
local Record = require('record')

local JOBS_SEEN, TENANTS_SEEN = 20, 5
-- Steps of the golden ratio spread evenly over a lane, however many there have been.
local GOLDEN = (math.sqrt(5) - 1) / 2

-- A probe may hang until its timeout, so in time another tenant's may go beside it.
local function has_room(circuit)
  local first = circuit.probes and next(circuit.probes)
  return not first or not next(circuit.probes, first) and circuit.sent_at + circuit.wait <= NOW
end

-- tenants_of gives those who have waited longest for a turn, and those who have just come.
local function tenants_of(ring, holder)
  if holder ~= Circuit.ALL then return { holder } end
  local tenants = call('ZRANGE', ring, 0, TENANTS_SEEN - 1)
  for _, tenant in ipairs(#tenants == TENANTS_SEEN and call('ZREVRANGE', ring, 0, TENANTS_SEEN - 1) or {}) do
    append(tenants, tenant)
  end
  return tenants
end

local function add_lanes(lanes, queue, priority, need, holder, circuit)
  local ring = Lanes.ring(queue.name, priority, need)
  for _, tenant in ipairs(tenants_of(ring, holder)) do
    local index = Lanes.index(queue.name, tenant, need)
    local size = Index.count(index, Index.bounds(priority))
    if size == 0 then
      call('ZREM', ring, tenant)
    elseif Quotas.is_used_up(tenant) then
      Quotas.set_aside(queue.name, tenant, Quotas.RESETS_AT)
    elseif not (circuit.probes and circuit.probes[tenant]) and Queues.free_tenant_slots(queue, tenant) > 0 then
      append(lanes, { index = index, size = size, first = Index.count(index, { '-inf', '(' .. priority .. 'e13' }) })
    end
  end
end

local function lanes_of(queue, holder, circuit)
  local lanes, open = {}, Lanes.open(queue)
  for step = 0, 2 do
    for i = 1, #open do
      add_lanes(lanes, queue, (circuit.sent + step) % 3, open[(circuit.sent + i) % #open + 1].need, holder, circuit)
    end
  end
  return lanes
end

-- jobs_at gives some neighbours in a lane. position is from 0 for its front to 1 for its back.
local function jobs_at(lane, position)
  local last = math.min(math.floor(position * lane.size) + JOBS_SEEN, lane.size) - 1
  local ids, jobs = call('ZRANGE', lane.index, int(lane.first + math.max(last - JOBS_SEEN + 1, 0)), int(lane.first + last)), {}
  Record.preload(ids)
  for _, id in ipairs(ids) do
    local job = Record.load(id)
    if job and job.stage == 'in_lane' then append(jobs, job) end
  end
  return jobs
end

local function untried(lanes, position, created_since)
  for _, lane in ipairs(lanes) do
    local jobs = jobs_at(lane, position)
    for i = 1, #jobs do
      local job = jobs[position == 1 and #jobs + 1 - i or i]
      if not job.failed_seq and job.created + 0 >= (created_since or 0) then return job end
    end
  end
end

local function longest_without_a_call(lane, position)
  local chosen
  for _, job in ipairs(lane and jobs_at(lane, position) or {}) do
    if not chosen or (job.failed_seq or job.seq + 0) < (chosen.failed_seq or chosen.seq + 0) then chosen = job end
  end
  return chosen
end

local function choose(queue, holder, circuit)
  local lanes, anywhere, due = lanes_of(queue, holder, circuit), circuit.sent * GOLDEN % 1, circuit.probe_at <= NOW
  -- Otherwise a stream of new bad jobs would keep out a good one that had met an outage.
  local overdue = due and circuit.any_at + 2 * Circuit.LONGEST_WAIT * queue.circuit_wait <= NOW
  local newcomer = not overdue and circuit.sent % 2 == 0 and untried(lanes, 1, circuit.sent_at and circuit.sent_at + 1)
  local job = newcomer or not overdue and (untried(lanes, anywhere) or untried(lanes, 1))
  if job or not due then return job end
  job = longest_without_a_call(lanes[1], anywhere)
  if job then circuit.any_at = NOW end
  return job
end

local function send_for(queue, holder, metered)
  local circuit = Circuit.over(queue, holder)
  if circuit.untried_at > NOW then Admit.wake_at = math.min(Admit.wake_at, circuit.untried_at) end
  local job = circuit.untried_at <= NOW and has_room(circuit) and choose(queue, holder, circuit)
  local need = job and Lanes.need_of(job)
  if not (job and Faults.guard(job.id, Admit.offer, queue, job, need, metered)) then return 0 end
  -- After a time with nothing to try, the last verdict is too old to move a backlog on.
  if not job.failed_seq and circuit.untried_at + queue.circuit_wait < NOW then circuit.confirmed = nil end
  circuit.probes, circuit.sent, circuit.sent_at = circuit.probes or {}, circuit.sent + 1, NOW
  circuit.probes[job.tenant] = job.id
  call('ZADD', Lanes.ring(queue.name, job.priority, need), 'XX', int(next_seq()), job.tenant)
  Queues.save(queue)
  Record.flush()
  return 1
end

-- send gives up to `free` slots to the probes that are due, and says how many.
function Probes.send(queue, free)
  local metered, sent = Queues.is_metered(queue), 0
  for holder in pairs(queue.circuits) do
    if sent < free and not Admit.is_throttled(queue, metered) then sent = sent + send_for(queue, holder, metered) end
  end
  return sent
end
