-- A job's durable steps. One hash has them all, so that storing one costs the same however many there are:
--   =NAME   the step, as JSON
--   vNAME   its value, unless that is null, in the blob store, or its children's outcomes
-- The hash also has the job's signals: see signals.lua.
local Steps = ...
local Fields = require('fields')
local Record = require('record')

local STEP = Fields.declare({
  name = false,
  number = false, -- its position, from 1
  type = false, -- value, sleep, signal or call
  by = false, -- the ticket that last took it
  waited = false, -- that suspended the job
  started = false,
  ends = false, -- when a sleep does, or a wait for a signal runs out
  finished = false,
  round = false, -- the job's, when it finished
  blob = false, -- the key of its value
  signal = false, -- the name that it waits for
  children = false, -- their ids, between spaces
  asked = false, -- the digests of their requests, likewise
  many = false, -- its value is a list
})
local MOST, MOST_BYTES = 10000, 32 * 1024 * 1024

function Steps.key(id) return PREFIX .. 'steps:' .. id end
function Steps.load(job, name) return Fields.decode(call('HGET', Steps.key(job.id), '=' .. name), STEP) end
function Steps.save(job, step) call('HSET', Steps.key(job.id), '=' .. step.name, Fields.encode(step)) end

-- view is for Go.
function Steps.view(job, step) return { Fields.encode(step), call('HGET', Steps.key(job.id), 'v' .. step.name) or '' } end

-- draft makes the job's next step, which counts once it is taken.
function Steps.draft(job, name, type) return setmetatable({ name = name, type = type, number = (job.step_count or 0) + 1, started = NOW }, STEP) end

-- refusal gives a status and its detail if a step of that number, with a value of that size, would pass a limit.
function Steps.refusal(job, number, bytes)
  if number > MOST then return 'too_many_steps', 'a job may have at most ' .. int(MOST) .. ' steps: put some into child jobs' end
  if (job.step_bytes or 0) + bytes > MOST_BYTES then
    return 'steps_too_large',
      "a job's step values and children's results may come to " .. int(MOST_BYTES / 2 ^ 20) .. ' MiB: keep large data in files'
  end
end

-- take notes a running job's progress. Its attempts count afresh from here.
function Steps.take(job, step)
  step.by, step.waited, step.finished = job.ticket, nil, nil
  job.step_count, job.spent = math.max(job.step_count or 0, step.number), nil
  Record.save(job)
end

function Steps.weigh(job, bytes)
  job.step_bytes = (job.step_bytes or 0) + bytes
  Record.save(job)
end

function Steps.finish(job, step, value)
  step.finished, step.round = NOW, job.round
  if value then call('HSET', Steps.key(job.id), 'v' .. step.name, value) end
  Steps.save(job, step)
end

-- forget_last drops a running job's newest step, if it has that name and is finished.
function Steps.forget_last(job, name)
  local step = job.stage == 'running' and Steps.load(job, name)
  if not (step and step.finished and step.number == job.step_count) then return end
  call('HDEL', Steps.key(job.id), '=' .. name, 'v' .. name)
  job.step_count = step.number - 1
  Record.save(job)
end

local function folder_of(key) return string.match(key, '^.*/') end

-- keep_file makes a saved file outlast its attempt, in place of any earlier one. Without a key, that is just dropped.
function Steps.keep_file(job, key)
  if job.file and job.file ~= key then call('ZADD', PREFIX .. 'trash', NOW, folder_of(job.file)) end
  if key then call('ZREM', PREFIX .. 'trash', folder_of(key)) end
  job.file = key
end

function Steps.keeps_folder(job, folder) return job.file and folder_of(job.file) == folder end

-- drop forgets all steps and signals. Values in the blob store stay until the job goes.
function Steps.drop(job)
  call('UNLINK', Steps.key(job.id))
  Steps.keep_file(job, nil)
  job.step_count, job.step_bytes, job.signals = nil, nil, nil
end
