#!lua flags=allow-oom
-- Cancels, retries or deletes jobs.
-- In: the action, tenant, this call's id, then ids.
-- Out: {status, detail, view} for each id. A status is ok, or a refusal.
local Commit = require('commit')
local Endings = require('endings')
local Intake = require('intake')
local Life = require('life')
local Record = require('record')
local Retention = require('retention')
local Retry = require('retry')
local View = require('view')

local ACTION, TENANT, CALL = ARGV[2], ARGV[3], ARGV[4]
local actions = {}

function actions.cancel(job)
  if job.stage == 'done' or job.stage == 'failed' then return 'wrong_state', job.stage end
  if job.stage ~= 'cancelled' then Endings.cancel(job, 'the job was cancelled') end
  job.blocked = nil -- Cancelled by hand, it must not come back with its parent.
  Record.save(job)
end

function actions.retry(job)
  if job.retried_by == CALL then return end
  local status, detail = Retry.refusal(job)
  if not status then
    status, detail = Intake.plan_refusal(job, true)
  end
  if status then return status, detail end
  job.retried_by = CALL
  Retry.revive(job)
end

function actions.delete(job)
  local bundle = Retention.archived_callback(job)
  if bundle then return 'archived', bundle.id end
  Retention.delete(job)
end

local function act(id)
  local job, bundle = View.find(id, TENANT)
  if job and job.carries and ACTION ~= 'retry' and not Life.FINAL[job.stage] then return 'carrying' end
  if job then return actions[ACTION](job) end
  return bundle and 'archived' or 'not_found', bundle and bundle.id
end

local ids, replies = { unpack(ARGV, 5) }, {}
Record.preload(ids)
for i, id in ipairs(ids) do
  local status, detail = act(id)
  replies[i] = { status or 'ok', detail or '' }
end
Commit.all()
local only = #ids == 1 and replies[1][1] == 'ok' and Record.load(ids[1])
if only then replies[1][3] = View.of(only) end
return replies
