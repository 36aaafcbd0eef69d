#!lua flags=allow-oom
-- Retries a job with a new input.
-- In: tenant, this call's id, then the id, policy, due, optional fields and request of a job made with that input.
-- Out: ok or a refusal, its detail, and the job's view.
local Commit = require('commit')
local Inputs = require('inputs')
local Intake = require('intake')
local Job = require('job')
local Links = require('links')
local Retry = require('retry')
local View = require('view')

local CALL = ARGV[3]
local job, bundle = View.find(ARGV[4], ARGV[2])

local function correct()
  if not job then return bundle and 'archived' or 'not_found', bundle and bundle.id end
  if job.retried_by == CALL then return end
  local draft = Job.draft(job.id, ARGV[5], ARGV[7] ~= '' and cjson.decode(ARGV[7]) or {})
  local status, detail = Retry.refusal(job)
  if not status then
    status, detail = Links.check_needs(draft, {})
  end
  if not status then
    status, detail = Intake.plan_refusal(draft, true)
  end
  if status then return status, detail end
  job.retried_by = CALL
  Retry.revive(job, function() Inputs.correct(job, draft, ARGV[8]) end)
end

local status, detail = correct()
Commit.all()
return { status or 'ok', detail or '', not status and View.of(job) or {} }
