-- Takes the jobs of submit.lua through their checks, and starts those that pass on their way.
local Submission = ...
local Batches = require('batches')
local Commit = require('commit')
local Endings = require('endings')
local Intake = require('intake')
local Job = require('job')
local Life = require('life')
local Links = require('links')
local Record = require('record')
local View = require('view')

local FIRST, STRIDE, NONE, TICKS_KEPT = 3, 6, {}, 5

-- draft gives the jobs in ARGV from `first` on, and their requests.
function Submission.draft(first)
  local jobs, requests, ids = {}, {}, {}
  for i = first, #ARGV, STRIDE do
    local job, due = Job.draft(ARGV[i], ARGV[i + 1], ARGV[i + 3] ~= '' and cjson.decode(ARGV[i + 3]) or NONE), ARGV[i + 2]
    if due ~= '' then job.due = int(string.sub(due, 1, 1) == '+' and NOW + string.sub(due, 2) or math.max(NOW, due + 0)) end
    local size = #jobs + 1
    jobs[size], requests[size], ids[size] = job, ARGV[i + 4], job.id
  end
  Record.preload(ids)
  return jobs, requests
end

function Submission.create(job, request, batch)
  if job.optional then Links.make(job) end
  if batch then
    batch.loaded, job.position = job.line, job.order and batch.position
  end
  Record.write(job, 'request', request)
  if not job.code then return Life.begin(job) end
  job.seq = int(next_seq())
  Life.move(job, 'held')
  Endings.finalize(job, 'failed', job.code, job.message)
end

-- create_all gives each job's status and detail, and whether any job is new.
local function create_all(jobs, requests, options, batch)
  local replies, accepted, halted, created = {}, {}, false, false
  for i, job in ipairs(jobs) do
    local status, detail = 'skipped', nil
    if not halted then
      status, detail = Intake.check(job, options, accepted)
    end
    replies[i] = { status or 'created', detail or job.id }
    if status then
      halted = halted or options.together or options.batch and status ~= 'repeated'
    elseif options.together or options.dry then
      accepted[job.id] = job
    else
      Submission.create(job, requests[i], batch)
      created = true
    end
  end
  if not options.together or halted or options.dry then return replies, created end
  for i, job in ipairs(jobs) do
    Submission.create(job, requests[i])
  end
  return replies, true
end

-- note_tick keeps the first job of a schedule's latest ticks, newest first.
local function note_tick(tick, id)
  local record, recent = PREFIX .. 'schedule:' .. tick.key, { id }
  for earlier in string.gmatch(call('HGET', record, 'recent_ids') or '', '%S+') do
    if #recent < TICKS_KEPT then append(recent, earlier) end
  end
  call('ZADD', PREFIX .. 'schedules', tick.next, tick.key)
  call('HSET', record, 'last_at', NOW, 'last_id', id, 'last_error', '', 'recent_ids', table.concat(recent, ' '))
end

function Submission.submit(options)
  local batch, jobs, requests = options.batch and Batches.load(options.batch), Submission.draft(FIRST)
  if batch then batch.total = options.total end
  local replies, created = create_all(jobs, requests, options, batch)
  if created and batch then
    batch.faults = nil
    if batch.loaded >= batch.total then batch.state = 'running' end
    Batches.save(batch)
  end
  if created and options.tick then note_tick(options.tick, jobs[1].id) end
  Commit.all()

  for i, reply in ipairs(replies) do
    local job = ARGV[FIRST + i * STRIDE - 1] == '1' and (reply[1] == 'created' or reply[1] == 'repeated') and Record.load(reply[2])
    if job then reply[3] = View.of(job, job == jobs[i]) end
  end
  return replies, created
end
