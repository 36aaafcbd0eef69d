-- Replaces a stored job's input.
local Inputs = ...
local Children = require('children')
local Fields = require('fields')
local Job = require('job')
local Pins = require('pins')
local Record = require('record')
local Retention = require('retention')
local Steps = require('steps')

-- replace takes the size of an input in the blob store, the job's folder and the one reserved for the input, or none of them.
function Inputs.replace(job, request, bytes, folder, reserved)
  local spec = Fields.decode(string.match(call('GET', PREFIX .. 'request:' .. job.id) or '', '^[^\n]*'))
  if spec and spec.input_blob then
    -- An attempt that has just started may be about to read it.
    call('ZADD', PREFIX .. 'trash', job.stage == 'running' and NOW + LEASE or NOW, string.match(spec.input_blob, '^.*/'))
  end
  if reserved then
    call('ZREM', PREFIX .. 'trash', reserved)
    job.folder = folder
  end
  job.bytes = bytes
  Record.write(job, 'request', request)
  Record.save(job)
end

-- correct gives a job that is being retried a new input, and all that follows from one. draft is a job made with that input.
function Inputs.correct(job, draft, request)
  Inputs.replace(job, request, draft.bytes, draft.folder, draft.reserved)
  Steps.drop(job)
  if job.children then Children.disown(job, 'children') end
  for _, id in ipairs(job.files or {}) do
    Pins.remove(id, job.id)
  end
  for _, id in ipairs(draft.files or {}) do
    Pins.add(id, job.id)
  end
  for name in string.gmatch('files refers fail_if_lost route step step_since tokens prompt open_answers model reply_bytes economy', '%S+') do
    job[name] = draft[name]
  end
  if job.queue ~= draft.queue then Retention.leave_queue(job) end
  Job.amend(job, { queue = draft.queue, timeout = draft.timeout + 0, max_attempts = draft.max_attempts })
end
