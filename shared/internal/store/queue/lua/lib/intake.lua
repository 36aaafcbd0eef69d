-- Whether a submitted job may be created. Nothing here writes.
local Intake = ...
local Archive = require('archive')
local Batches = require('batches')
local Budgets = require('budgets')
local Dependencies = require('dependencies')
local Index = require('index')
local Links = require('links')
local Plans = require('plans')
local Pools = require('pools')
local Queues = require('queues')
local Quotas = require('quotas')
local Record = require('record')

-- For a tenant. Each pool has a carrier that polls, and the lines are a whole batch's.
local MOST_POOLS, MOST_LINES = 200, 100000
-- By index: how many wait, with those accepted in this call.
local backlogs, NONE = {}, {}

-- The jobs that wait for a batch may fill the backlog that its lines need. So those that could run get some room regardless.
local function is_awaited_line(job, limit)
  local batch = job and job.batch and Batches.load(job.batch)
  if not (batch and batch.has_dependants) or Dependencies.any_unfinished(job) then return false end
  Record.flush()
  return Index.count(Index.of_batch(batch.id), Index.BACKLOG) < limit / 2
end

local function is_full(index, limit, job)
  if not limit then return false end
  backlogs[index] = backlogs[index] or Index.count(index, Index.BACKLOG)
  return backlogs[index] >= limit and not (backlogs[index] < 2 * limit and is_awaited_line(job, limit))
end

local function check_backlog(name, tenant, job)
  local queue = Queues.load(name)
  if is_full(Index.of_queue(name), Queues.limit(queue, 'max_backlog'), job) then return 'backlog', name end
  if is_full(Index.of_tenant(name, tenant), Queues.limit(queue, 'tenant_backlog'), job) then return 'tenant_backlog', name end
end

local function count_in(name, tenant)
  local all, own = Index.of_queue(name), Index.of_tenant(name, tenant)
  backlogs[all], backlogs[own] = backlogs[all] and backlogs[all] + 1, backlogs[own] and backlogs[own] + 1
end

function Intake.has_cap(name) return Queues.load(name).max_backlog ~= 0 or Queues.load(name).tenant_backlog ~= 0 end

-- take_room counts one more job into a backlog, unless that is full. It says whether it did.
function Intake.take_room(name, tenant)
  if check_backlog(name, tenant) then return false end
  count_in(name, tenant)
  return true
end

-- Economy lines wait for a day, outside the backlog, and so have caps of their own.
local function check_economy(job)
  if not Pools.any(job.batch) and Pools.count(job.tenant) >= MOST_POOLS then return 'tenant_backlog', job.queue end
  if not Intake.has_cap(job.queue) then return end
  local limit = math.max(MOST_LINES, Queues.limit(Queues.load(job.queue), 'tenant_backlog') or 0)
  if Index.count(Index.of_tenant(job.queue, job.tenant), Index.bounds(Index.SECTIONS.suspended)) >= limit then return 'tenant_backlog', job.queue end
end

-- plan_refusal gives a status and its detail if a job that is to begin may not, or nothing. A patient one can wait for its budget.
function Intake.plan_refusal(job, patient)
  if namespace.has_plans and Plans.model_refusal(job) then return Plans.model_refusal(job) end
  if job.tokens then return Budgets.refusal(job, patient) end
end

-- check gives nothing for a job that may be created, and otherwise a status and its detail.
-- options are those of submit.lua. accepted has, by id, this call's jobs that are yet to be created.
function Intake.check(job, options, accepted)
  if options.batch then
    local batch = Batches.load(options.batch)
    if batch and job.line <= batch.loaded then return 'repeated', job.id end
    if not batch or batch.state ~= 'loading' or job.line > batch.loaded + 1 then return 'batch_closed' end
  elseif Record.load(job.id) then
    return 'created', job.id
  elseif namespace.bundles > 0 and Archive.find(job.id) then
    return 'archived', Archive.find(job.id).id
  end
  if job.dedupe then
    local status, detail = Links.check_key(job)
    if status then return status, detail end
  end
  if options.tick and score_of(call('ZSCORE', PREFIX .. 'schedules', options.tick.key)) ~= options.tick.at then return 'stale_tick' end
  if job.after or job.files or job.tokens then
    local status, detail = Links.check_needs(job, accepted)
    if status then return status, detail end
  end
  -- A batch's lines have been checked, and wait for tomorrow's quota or budget: half a batch is of use to nobody.
  if (namespace.has_plans or job.max_cost) and not options.batch then
    local status, detail = Plans.priority_refusal(job)
    if status then return status, detail end
    status, detail = Intake.plan_refusal(job)
    if status then return status, detail end
  end
  if options.dry or job.code then return end
  if job.tokens and not options.batch and Quotas.is_used_up(job.tenant) then return 'quota', int(Quotas.RESETS_AT - NOW) end

  for _, name in ipairs(job.line_queues or NONE) do
    local status, detail = check_backlog(name, job.tenant)
    if status then return status, detail end
  end
  if job.economy and job.batch then return check_economy(job) end
  if not Intake.has_cap(job.queue) then return end
  local status, detail = check_backlog(job.queue, job.tenant, job)
  if status then return status, detail end
  count_in(job.queue, job.tenant)
end
