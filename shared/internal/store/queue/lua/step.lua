#!lua flags=allow-oom
-- Takes one of a running job's steps. A ticket that asks again gets its first answer, even once it is stale.
-- In: owner, ticket, the step as JSON, its value or '', then its children as submit.lua takes jobs. The step has
--     name, type, wait, signal, many, asked, blob   see lib/steps.lua
--     bytes              the size of its value
--     file               the key of a file that the attempt has saved
--     folder, reserved   the job's blob folder, and the one that has the value
--     put_off            for how long, if the job is only to come back later
-- Out: stale, suspended, or done with the step and its value. Or else a refusal, its detail and the position of its child.
local Attempts = require('attempts')
local Children = require('children')
local Commit = require('commit')
local Faults = require('faults')
local Record = require('record')
local Retry = require('retry')
local Slots = require('slots')
local Steps = require('steps')
local Submission = require('submission')
local Suspension = require('suspension')

local OWNER, TICKET, ASKED, VALUE, FIRST_CHILD = ARGV[2], ARGV[3], cjson.decode(ARGV[4]), ARGV[5], 6
local ID = string.match(TICKET, '^[^:]*')

local function take_new(job, step)
  if step.type == 'call' then
    step.many = ASKED.many
    local drafts, requests = Submission.draft(FIRST_CHILD)
    return Children.call(job, step, drafts, requests, ASKED.asked or '')
  end
  Steps.take(job, step)
  if step.type == 'value' then
    step.blob = ASKED.blob
    if ASKED.reserved then call('ZREM', PREFIX .. 'trash', ASKED.reserved) end
    Steps.weigh(job, ASKED.bytes)
    return Steps.finish(job, step, VALUE ~= '' and VALUE)
  end
  -- A wait that a retry comes back to keeps its end.
  step.signal, step.ends = ASKED.signal, step.ends or ASKED.wait and NOW + ASKED.wait
  if not Suspension.settle(job, step) then Suspension.begin(job, step) end
end

local function take(job)
  if job.stage == 'admitted' then Attempts.start(job, OWNER) end -- A failover may have lost the start.
  job.folder = ASKED.folder or job.folder
  Record.save(job)
  local step = Steps.load(job, ASKED.name) or Steps.draft(job, ASKED.name, ASKED.type)
  if step.type ~= ASKED.type then return { 'name_taken', step.type } end
  if step.finished and (step.type ~= 'call' or Children.stands(job, step)) then return { 'done', Steps.view(job, step) } end
  local status, detail = Steps.refusal(job, step.number, ASKED.bytes or 0)
  local position
  if not status and ASKED.put_off then
    Retry.requeue(job, 'backoff', NOW + ASKED.put_off)
  elseif not status then
    status, detail, position = take_new(job, step)
  end
  if status then return { status, detail, position } end
  if ASKED.file then Steps.keep_file(job, ASKED.file) end
  return job.stage == 'running' and { 'done', Steps.view(job, step) } or { 'suspended' }
end

local function answer_again(job)
  local step = Steps.load(job, ASKED.name)
  if not step or step.by ~= TICKET then return nil end
  return step.waited and { 'suspended' } or { 'done', Steps.view(job, step) }
end

local job, reply = Slots.holder(ID, TICKET), nil
if job and (job.stage == 'admitted' or job.owner == OWNER) then
  reply = Faults.guard(ID, take, job)
elseif not job and Record.load(ID) then
  reply = answer_again(Record.load(ID))
end
Commit.all()
return reply or { 'stale' }
