-- Notes the spans of traced jobs that no worker can tell of, for Go to send: each wait with its reason, and
-- each attempt that is ended from outside. A worker tells of its own attempt, and of the wait for dispatch before that.
local Spans = ...
local Circuit = require('circuit')
local Faults = require('faults')
local Hours = require('hours')
local Life = require('life')
local Queues = require('queues')
local Record = require('record')
local Waiting = require('waiting')

-- The limits are for when no process that records spans is left to take them.
local KEY, KEPT, KEPT_FOR = PREFIX .. 'spans', '-20000', 3600000
local QUEUED = { held = true, in_lane = true, suspended = true, admitted = true }
local LIMITS, GATES_KEPT = { concurrency = true, rate_limit = true, token_limit = true }, 8
local touched, is_touched = {}, {}

local function push(spans)
  if #spans == 0 then return end
  call_with('RPUSH', KEY, spans)
  call('LTRIM', KEY, KEPT, '-1')
end

function Spans.drop_unwanted()
  local newest = call('LRANGE', KEY, '-1', '-1')[1]
  if newest and cjson.decode(newest)['until'] + KEPT_FOR <= NOW then call('UNLINK', KEY) end
end

local function span_of(job, queue)
  local since = job.wait_since or job.created + 0
  return { trace = job.trace, job = job.id, kind = job.kind, queue = queue, tenant = job.tenant, since = since, ['until'] = NOW }
end

-- cut_short is told of a running job before its attempt is taken from its worker.
function Spans.cut_short(job, outcome)
  local span = span_of(job, job.queue)
  span.ticket, span.started, span.attempt, span.outcome = job.ticket, job.started + 0, (job.spent or 0) + 1, outcome
  Faults.guard(nil, push, { cjson.encode(span) })
end

-- touch is told of a job that is about to be saved, and whose wait may have changed. The first call in a script has where it was.
function Spans.touch(job)
  if is_touched[job] or job.loads or job.gathers then return end
  is_touched[job] = true
  append(touched, { job = job, stage = job.saved_stage, queue = job.saved_policy.queue })
end

-- gate_of gives what shuts a queue to all its jobs, or false.
local function gate_of(queue)
  return queue.paused and 'paused'
    or queue.hours and Hours.closed_until(queue) and 'hours'
    or Queues.cooling_until(queue) and 'cool_down'
    or queue.circuits and queue.circuits[Circuit.ALL] and 'circuit_open'
    or not (namespace.dispatcher_live or queue.needs) and 'no_dispatcher'
end

-- watch_gates follows admission. Nothing looks at the jobs in a lane when their queue shuts or opens, so
-- it keeps the last such times, each with what held the lanes from then on. A wait is cut there when it ends.
function Spans.watch_gates(queue)
  local gates, gate = queue.gates or {}, gate_of(queue)
  local last = gates[#gates]
  if last and last.gate == gate then return end
  local reason = gate or Waiting.in_lane(queue)
  if #gates >= GATES_KEPT then table.remove(gates, 1) end
  append(gates, { at = NOW, gate = gate, reason = (gate or LIMITS[reason]) and reason or '' })
  queue.gates = gates
  Queues.save(queue)
end

local function end_wait(job, before, reason, spans)
  local span = span_of(job, before.queue)
  span.reason = reason
  for _, change in ipairs(before.stage == 'in_lane' and Queues.load(before.queue).gates or {}) do
    if change.at > span.since and change.at < NOW and change.reason ~= span.reason then
      span['until'] = change.at
      append(spans, cjson.encode(span))
      span.since, span.reason = change.at, change.reason
    end
  end
  span['until'], span.outcome = NOW, job.code or nil
  if span.since < NOW then append(spans, cjson.encode(span)) end
end

-- reason_of gives nothing for a job that does not wait, and '' for one in a lane that no limit holds.
local function reason_of(job)
  if job.stage == 'admitted' then return 'dispatch' end
  local reason = QUEUED[job.stage] and (Waiting.of_job(job, true) or '')
  return reason == 'dispatch' and '' or reason
end

local function note(job, before, spans)
  local reason = reason_of(job)
  if before.stage == 'new' and (not reason or reason == 'dispatch') then return end
  local ran = before.stage == 'admitted' and job.started == NOW_TEXT
  local was = QUEUED[before.stage] and not ran and (job.wait_reason or 'dispatch')
  if was == reason and before.stage == job.stage and before.queue == job.queue and reason ~= 'dispatch' then return end
  if was then end_wait(job, before, was, spans) end
  if job.stage == 'in_lane' then Spans.watch_gates(Queues.load(job.queue)) end
  job.wait_reason, job.wait_since = reason ~= 'dispatch' and reason, not Life.FINAL[job.stage] and NOW
  Record.save(job)
end

-- note_touched comes after admission, since a job that is admitted at once has not waited. It says whether there were any.
function Spans.note_touched()
  if #touched == 0 then return false end
  local spans = {}
  for _, before in ipairs(touched) do
    if Record.load(before.job.id) == before.job then Faults.guard(nil, note, before.job, before, spans) end
  end
  Faults.guard(nil, push, spans)
  Record.flush() -- While they count as touched, or this would touch them again.
  touched, is_touched = {}, {}
  return true
end
