-- Jobs as Go reads them.
local View = ...
local Archive = require('archive')
local Commit = require('commit')
local Job = require('job')
local Life = require('life')
local Order = require('order')
local Quotas = require('quotas')
local Record = require('record')
local Repair = require('repair')
local Waiting = require('waiting')

-- find gives a job to a caller who sees one tenant, or all if tenant is empty.
-- For a job in the archive it gives false and the bundle.
function View.find(id, tenant)
  local job = Record.load(id) or call('EXISTS', PREFIX .. 'job:' .. id) == 1 and Repair.salvage(id)
  if job then return (tenant == '' or job.tenant == tenant) and job end
  local bundle = namespace.bundles > 0 and Archive.find(id)
  return false, bundle and (tenant == '' or bundle.tenant == tenant) and bundle
end

-- of gives the id, the state, why and until when it waits, the jobs ahead, the request,
-- the result, the progress, the job that it is behind and the limit that holds it. Call it after commit.
-- The caller who has just made a job has the rest.
function View.of(job, just_made)
  local id, reason, ends, ahead = job.id, nil, nil, nil
  local parts = just_made and {} or call('MGET', PREFIX .. 'request:' .. id, PREFIX .. 'result:' .. id, PREFIX .. 'progress:' .. id)
  if job.stage == 'done' and not parts[2] then
    Repair.fail(job)
    Commit.all()
  elseif job.stage ~= 'running' and not Life.FINAL[job.stage] then
    reason, ends, ahead = Waiting.of_job(job)
  end
  local view = { id, job.text or Job.text(job), reason or '', ends or 0, ahead or -1, parts[1] or '', parts[2] or '', parts[3] or '' }
  if reason == 'order' then append(view, Order.first(job) or '') end
  if reason == 'tenant_limit' then append(view, '', Quotas.limit_reached(job.queue, job.tenant)) end
  return view
end
