-- A job's way along its route of providers. The movable sets, of a queue
-- and of each tenant in it, hold the waiting jobs that have a next one.
local Fallback = ...
local Budgets = require('budgets')
local Circuit = require('circuit')
local Job = require('job')
local Life = require('life')
local Record = require('record')
local Retention = require('retention')
local Retry = require('retry')

-- next_step gives the number of the next one that the job's budget could pay for, or nothing.
function Fallback.next_step(job)
  if not job.route then return end
  for number = job.step + 1, #job.route do
    if Budgets.can_use(job, job.route[number]) then return number end
  end
end

local function movable(queue, holder) return PREFIX .. 'movable:' .. queue .. (holder == '*' and '' or ':' .. holder) end
local function is_waiting(job) return job.stage == 'in_lane' or job.stage == 'held' end

function Fallback.offer(job)
  if not Fallback.next_step(job) then return end
  job.step_since = job.step_since or NOW
  call('ZADD', movable(job.queue, '*'), job.seq, job.id)
  call('ZADD', movable(job.queue, job.tenant), job.seq, job.id)
end

function Fallback.withdraw(job)
  call('ZREM', movable(job.queue, '*'), job.id)
  call('ZREM', movable(job.queue, job.tenant), job.id)
end

-- moves_on_at gives when a waiting job leaves this step of its route, if ever.
function Fallback.moves_on_at(job)
  local max_wait = job.step_since and is_waiting(job) and job.route[job.step].max_wait
  return max_wait and Fallback.next_step(job) and job.step_since + max_wait or math.huge
end

function Fallback.take_step(job, number)
  local step = job.route[number]
  if job.queue ~= step.queue then Retention.leave_queue(job) end
  job.step, job.step_since, job.spent, job.failed_seq = number, nil, nil, nil
  Job.amend(job, step)
end

-- move_on sends a job to the next provider of its route, and says whether there is one.
function Fallback.move_on(job)
  local number = Fallback.next_step(job)
  if not number then return false end
  Retry.hold(job)
  Fallback.take_step(job, number)
  Life.advance(job)
  return true
end

-- evacuate moves on up to limit jobs from under the circuits that are confirmed, and gives how many.
function Fallback.evacuate(queue, limit)
  local seen = 0
  for holder in pairs(queue.circuits) do
    local key = movable(queue.name, holder)
    local ids = seen < limit and Circuit.over(queue, holder).confirmed and call('ZRANGE', key, 0, limit - seen - 1) or {}
    Record.preload(ids)
    for _, id in ipairs(ids) do
      local job = Record.load(id)
      if not (job and is_waiting(job) and job.queue == queue.name and Fallback.move_on(job)) then call('ZREM', key, id) end
    end
    seen = seen + #ids
  end
  return seen
end
