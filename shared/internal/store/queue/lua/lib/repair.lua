-- A job whose record is damaged or missing, or makes a script fail, fails, and harms no other.
local Repair = ...
local Backoffs = require('backoffs')
local Batches = require('batches')
local Children = require('children')
local Dependencies = require('dependencies')
local Endings = require('endings')
local Fallback = require('fallback')
local Index = require('index')
local Job = require('job')
local Life = require('life')
local Parts = require('parts')
local Queues = require('queues')
local Record = require('record')
local Sidelanes = require('sidelanes')
local Slots = require('slots')

function Repair.fail(job)
  job.stage = 'lost'
  Endings.finalize(job, 'failed', 'corrupt_record', "the job's record in Redis was missing or could not be read")
end

-- fail_after_error takes the usual way if it can, and else only gives the job its final stage.
function Repair.fail_after_error(job)
  local message = "Sluice failed while it worked on this job: the server's log has the cause"
  pcall(Endings.stop, job, 'failed', 'internal_error', message)
  if Life.FINAL[job.stage] then return end
  Slots.end_lease(job.ticket)
  job.stage = 'lost'
  pcall(Endings.finalize, job, 'failed', 'internal_error', message)
end

local function find_in(names, index_of, id)
  for _, name in ipairs(names) do
    local score = call('ZSCORE', index_of(name), id)
    if score then return name, score_of(score) end
  end
end

local function stage_at(score)
  for stage, section in pairs(Index.SECTIONS) do
    if section == math.floor(score / Index.SECTION) then return stage end
  end
  return 'in_lane'
end

-- salvage replaces a state that cannot be read with a failed one, from what the indexes know.
-- That job has no kind. It gives nothing for an id that they do not know either.
function Repair.salvage(id, tenant)
  Record.flush()
  local queue, score = find_in(Queues.names(), Index.of_queue, id)
  if not queue then return nil end
  -- The search is bounded. Past it, the job belongs to no tenant until its lane finds it.
  local tenants = call('ZREVRANGE', PREFIX .. 'tenants', 0, 1999)
  append(tenants, 'default')
  tenant = tenant or find_in(tenants, function(name) return Index.of_tenant(queue, name) end, id)
  local optional = { has_dependants = true, order = call('HGET', PREFIX .. 'orders', id) }
  local job = Job.draft(id, '|' .. queue .. '|' .. (tenant or '') .. '|1|io|0|0|0|0', optional)
  job.seq, job.saved_stage = int(score % Index.SECTION), stage_at(score)
  if job.saved_stage == 'admitted' or job.saved_stage == 'running' then Slots.release(job) end
  Batches.recognise(job)
  Children.recognise(job)
  job.carries = Parts.load(id) and true
  Dependencies.stop_waiting(job)
  Backoffs.remove(job)
  for need in pairs(Queues.load(queue).needs or {}) do
    Sidelanes.forget(queue, job.tenant, need, id)
  end
  Fallback.withdraw(job)
  Repair.fail(job)
  return job
end
