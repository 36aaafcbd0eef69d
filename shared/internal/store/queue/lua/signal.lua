#!lua flags=allow-oom
-- Gives a job a signal, and wakes it if it waits for that.
-- In: tenant, id, the signal's name, the value of the step that takes it, the digests of its idempotency key
--   and its payload, and the bytes that Redis can spare for a job's signals, or '' if it has room.
-- Out: ok or a refusal, its detail, and the job's view.
local Commit = require('commit')
local Faults = require('faults')
local Life = require('life')
local Signals = require('signals')
local Steps = require('steps')
local Suspension = require('suspension')
local View = require('view')

local NAME, VALUE, KEY, DIGEST = ARGV[4], ARGV[5], ARGV[6], ARGV[7]
local job, bundle = View.find(ARGV[3], ARGV[2])

local function signal()
  if not job then return bundle and 'archived' or 'not_found', bundle and bundle.id end
  local earlier = Signals.earlier(job, KEY)
  if earlier then return earlier ~= DIGEST and 'signal_conflict' or nil end
  if Life.FINAL[job.stage] then return 'wrong_state', job.stage end
  local step = job.hold == 'signal' and Steps.load(job, job.awaits)
  local status, detail = Signals.refusal(job, VALUE, step and step.signal == NAME, tonumber(ARGV[8]))
  if status then return status, detail end
  Signals.add(job, NAME, VALUE, KEY, DIGEST)
  if job.hold == 'signal' then Faults.guard(job.id, Suspension.review, job) end
end

local status, detail = signal()
Commit.all()
return { status or 'ok', detail or '', not status and View.of(job) or {} }
