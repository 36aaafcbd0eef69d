-- The lines of a part. Each has a bill, kept apart from its record as a reservation is, which stands until the provider
-- says what became of the line. So a line is charged once, whether or not it has gone live or been deleted meanwhile.
local Carried = ...
local Batches = require('batches')
local Endings = require('endings')
local Fallback = require('fallback')
local Faults = require('faults')
local Life = require('life')
local Parts = require('parts')
local Pools = require('pools')
local Record = require('record')
local Reservations = require('reservations')
local Retry = require('retry')
local Spans = require('spans')
local Tallies = require('tallies')
local Usage = require('usage')

local TOKENS, PER_READ = PREFIX .. 'carried_tokens', 50
Carried.UNANSWERED = 'batch_unanswered'

function Carried.key(part) return PREFIX .. 'carried:' .. part.id end
local function line_id(part, line) return Batches.line_id({ id = part.batch }, line) end

-- tokens gives the estimate of all that a tenant has in providers' batches.
function Carried.tokens(tenant) return Tallies.get(TOKENS, tenant) end

function Carried.add(part, job, most)
  Pools.leave(job)
  job.part = part.id
  -- It must not be repeated while the provider may yet answer.
  if job.fail_if_lost then
    job.hold_until, job.retime = nil, true
  end
  Record.save(job)
  if most > 0 then Reservations.hold(job.tenant, { job.id, job.batch }, most) end
  Tallies.add(TOKENS, job.tenant, job.tokens)
  call('HSET', Carried.key(part), int(job.line), table.concat({ int(most), int(TODAY), int(job.tokens), int(job.prompt or job.tokens) }, ' '))
end

local function take_bill(part, line, text)
  local amount, day, tokens, prompt = string.match(text, '^(%d+) (%d+) (%d+) (%d+)$')
  call('HDEL', Carried.key(part), int(line))
  Tallies.add(TOKENS, part.tenant, -tokens)
  local reservation = { tenant = part.tenant, payers = { line_id(part, line), part.batch }, amount = amount, day = day + 0 }
  return { tenant = part.tenant, queue = part.queue, tokens = tokens + 0, prompt = prompt + 0, share = part.share, reservation = reservation }
end

-- note_attempt records that a suspended line stops waiting for its part. The attempt gets its cost when the bill is paid.
function Carried.note_attempt(job, code, message)
  local part = Parts.load(job.part)
  if not (part and (part.sent or part.code)) then return end
  job.started, job.call = int(part.created), { bill = part.id }
  Retry.note_attempt(job, code, message)
end

-- waits says whether a line has yet to go live.
function Carried.waits(job) return job.hold == Pools.REASON end

-- may_be_answered says whether such a line's provider may be at work on it.
function Carried.may_be_answered(job) return Carried.waits(job) and job.part and (Parts.load(job.part) or {}).sent end

-- time_out is told that a suspended line's timer has fired.
function Carried.time_out(job)
  if not job.hold_until or job.hold_until > NOW then return end
  if job.part then Carried.note_attempt(job, Carried.UNANSWERED, "the provider's batch had not answered by live_after") end
  Pools.go_live(job)
end

local function take_answer(part, job, bill, outcome, result)
  if job.stage ~= 'suspended' then
    if job.traced and job.stage == 'running' then Spans.cut_short(job, 'interrupted') end
    Retry.hold(job)
    Life.move(job, 'suspended')
    if job.route then Fallback.take_step(job, 1) end
  end
  for i, attempt in ipairs(job.attempts or {}) do
    if attempt.call and attempt.call.bill == part.id then table.remove(job.attempts, i) end
  end
  job.attempts = job.attempts and job.attempts[1] and job.attempts
  job.call, job.started, job.via_batch, job.hold, job.hold_until = Usage.settle_answer(bill, outcome), int(part.created), true, nil, nil
  Endings.succeed(job, outcome, result)
end

local function go_on(part, job, failure)
  if failure.again and Batches.load(part.batch) then return Pools.add(Pools.load(part.pool), job) end
  if failure.permanent then
    job.via_batch, job.param, job.provider_code = true, failure.param, failure.provider_code
    return Endings.finalize(job, 'failed', failure.code, failure.message)
  end
  if failure.unknown and job.fail_if_lost then return Endings.finalize(job, 'failed', Retry.outcome_unknown(failure.message)) end
  Pools.go_live(job)
end

-- settle says whether the line has taken the outcome as its result. An answer that comes once the line runs live is waste.
local function settle(part, line, text, outcome, result)
  local bill, job = take_bill(part, line, text), Record.load(line_id(part, line))
  local wants = job and job.part == part.id
  if wants and not outcome.code and job.stage ~= 'running' then
    take_answer(part, job, bill, outcome, result)
    return true
  end
  local waits = wants and Carried.waits(job)
  if waits and not outcome.again then Carried.note_attempt(job, outcome.code, outcome.message) end
  local estimate = outcome.lost and { usage = { model = part.model, prompt = bill.prompt, completion = 0, estimated = true } }
  Usage.pay(line_id(part, line), part.id, bill, estimate or outcome)
  if wants then
    Parts.let_go(job)
    Record.save(job)
  end
  if waits then go_on(part, job, outcome) end
end

-- settle takes the details of finish.lua. A line that is settled already changes nothing.
function Carried.settle(part, line, outcome, result)
  local text, id = call('HGET', Carried.key(part), int(line)), line_id(part, line)
  local taken = text and Faults.guard(id, settle, part, line, text, outcome, result)
  -- A call that is sent again finds its folder off the trash.
  if outcome.reserved and not taken then call('ZADD', PREFIX .. 'trash', 'XX', NOW, outcome.reserved) end
end

-- settle_rest does a piece of a closed part's end. It gives the next cursor, or nothing when it is through, and the work done.
function Carried.settle_rest(part, cursor)
  if call('EXISTS', Carried.key(part)) == 1 and cursor < part.last then
    local from, lines, work = math.max(cursor + 1, part.first), {}, 0
    for line = from, from + PER_READ - 1 do
      append(lines, int(line))
    end
    local is_lost = part.rest == 'lost'
    local outcome =
      { code = part.code or Carried.UNANSWERED, message = part.message or '', again = part.rest == 'again', lost = is_lost, unknown = is_lost }
    for i, text in ipairs(call('HMGET', Carried.key(part), unpack(lines))) do
      if text then Faults.guard(line_id(part, from + i - 1), settle, part, from + i - 1, text, outcome) end
      work = work + (text and 1 or 0)
    end
    return from + PER_READ - 1, work
  end
  local pool = Pools.load(part.pool)
  if part.drains then
    local jobs, any = Pools.first(pool, PER_READ)
    for _, job in ipairs(jobs) do
      Faults.guard(job.id, Pools.go_live, job)
    end
    if any then return cursor, #jobs end
    Parts.hand_over(part, pool)
  end
  part.is_empty = true
  Parts.retire(part)
  return nil, 0
end
