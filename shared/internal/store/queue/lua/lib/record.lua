-- Loads and saves jobs. Scripts change them in memory. flush then writes them, their index
-- entries and their timers with a few calls, however many jobs there are.
local Record = ...
local Faults = require('faults')
local Index = require('index')
local Job = require('job')
local Lanes = require('lanes')
local Life = require('life')
local Retention = require('retention')
local Spans = require('spans')
local Steps = require('steps')

local JOB, TIMERS, SECTIONS, FINAL = PREFIX .. 'job:', PREFIX .. 'timers', Index.SECTIONS, Life.FINAL
local loaded, unsaved, writes = {}, {}, {}

-- preload reads many jobs in one call. MGET also passes over a key of the wrong type.
function Record.preload(ids)
  local wanted, keys, size = {}, {}, 0
  for i = 1, #ids do
    local id = ids[i]
    if loaded[id] == nil then
      size = size + 1
      wanted[size], keys[size] = id, JOB .. id
    end
  end
  if size == 0 then return end
  local texts = call('MGET', unpack(keys))
  for i = 1, size do
    local job = texts[i] and Job.parse(wanted[i], texts[i])
    loaded[wanted[i]] = job and SECTIONS[job.stage] and job or false
  end
end

-- load gives false for a job that is missing, corrupt or in the archive.
function Record.load(id)
  if loaded[id] == nil then Record.preload({ id }) end
  return loaded[id]
end

function Record.save(job)
  if job.unsaved then return end
  job.unsaved = true
  unsaved[#unsaved + 1], loaded[job.id] = job, job
end

-- write stores a job's request or its result.
function Record.write(job, part, text)
  local size = #writes
  writes[size + 1], writes[size + 2] = PREFIX .. part .. ':' .. job.id, text
end

-- remove takes a job out of Redis.
function Record.remove(job)
  Record.save(job)
  loaded[job.id] = false
end

local function add_to(lists, key, a, b)
  local list = lists[key]
  if list then
    local size = #list
    list[size + 1], list[size + 2] = a, b
  else
    lists[key] = { a, b }
  end
end

local function unindex(job, removals)
  add_to(removals, Index.of_queue(job.saved_policy.queue), job.id)
  add_to(removals, Index.of_tenant(job.saved_policy.queue, job.tenant), job.id)
end

local function erase(job, removals)
  for _, part in ipairs({ 'job:', 'request:', 'result:', 'events:', 'replay:', 'progress:' }) do
    add_to(removals, 'UNLINK', PREFIX .. part .. job.id)
  end
  if job.step_count or job.signals or job.kind == '' then add_to(removals, 'UNLINK', Steps.key(job.id)) end
  unindex(job, removals)
  add_to(removals, TIMERS, job.id)
  add_to(removals, PREFIX .. 'unpacked', job.id)
  if job.batch then add_to(removals, Index.of_batch(job.batch), job.id) end
end

local function retime(job, additions, removals)
  if not FINAL[job.stage] then return add_to(additions, TIMERS, int(Life.next_timer(job)), job.id) end
  if job.batch then return add_to(removals, TIMERS, job.id) end -- A line goes with its batch.
  add_to(additions, TIMERS, int(Retention.expiry(job)), job.id)
end

-- update guards the writes that follow the states. One damaged key must not leave the other jobs' indexes behind.
local function update(command, key, values) Faults.guard(nil, call_with, command, key, values) end

-- The stages that count towards a tenant's backlog.
local UNFINISHED = { suspended = 1, held = 1, in_lane = 1, admitted = 1, running = 1 }

local WAITS = { suspended = true, held = true, in_lane = true }

local function may_wait_anew(job)
  local before = job.saved_stage
  return WAITS[job.stage] or WAITS[before] or before == 'admitted' and FINAL[job.stage] and job.started ~= NOW_TEXT
end

-- gather adds one job's writes to those of a flush.
local function gather(job, entries, additions, removals, growth, entered)
  local id, policy, stage, before = job.id, job.policy, job.stage, job.saved_stage
  job.unsaved = false
  if not loaded[id] then
    erase(job, removals)
  else
    local size, text = #writes, Job.text(job)
    job.text, writes[size + 1], writes[size + 2] = text, JOB .. id, text
    if job.moved then
      local place = stage == 'in_lane' and (policy.class == 'remote' or job.aside) and 'held' or stage
      local base = (place == 'in_lane' and policy.priority or SECTIONS[place]) * 1e13
      if job.saved_policy ~= policy and job.saved_policy.queue ~= policy.queue then unindex(job, removals) end
      add_to(entries, policy, int(base + job.seq), id)
      if job.batch then add_to(additions, Index.of_batch(job.batch), int(base + job.line), id) end
      if place == 'in_lane' and not entered[policy] then
        entered[policy] = true
        Lanes.enter(job)
      end
    end
    if job.retime then retime(job, additions, removals) end
  end
  if job.followed and (before == 'running' or stage == 'running' or FINAL[stage]) and job.moved then call('PUBLISH', JOB .. id, '') end
  local change = (UNFINISHED[stage] or 0) - (UNFINISHED[before] or 0)
  if change ~= 0 then growth[policy.tenant] = (growth[policy.tenant] or 0) + change end
  job.saved_stage, job.saved_policy, job.moved, job.retime = stage, policy, false, false
end

function Record.flush()
  if #unsaved == 0 then return end
  local jobs, entries, additions, removals, growth, entered = unsaved, {}, {}, {}, {}, {}
  unsaved = {}
  for i = 1, #jobs do
    local job = jobs[i]
    -- Parsing has checked all of a job but its optional fields.
    if job.optional then
      if job.traced and may_wait_anew(job) then Spans.touch(job) end
      Faults.guard(job.id, gather, job, entries, additions, removals, growth, entered)
    else
      gather(job, entries, additions, removals, growth, entered)
    end
  end
  for first = 1, #writes, 1000 do
    call('MSET', unpack(writes, first, math.min(first + 999, #writes)))
  end
  writes = {}
  for key, members in pairs(removals) do
    if key == 'UNLINK' then
      call_with('UNLINK', members[1], members)
    else
      update('ZREM', key, members)
    end
  end
  for key, scored in pairs(additions) do
    update('ZADD', key, scored)
  end
  for policy, scored in pairs(entries) do
    update('ZADD', Index.of_queue(policy.queue), scored)
    update('ZADD', Index.of_tenant(policy.queue, policy.tenant), scored)
  end
  for tenant, change in pairs(growth) do
    local backlog = tenant ~= '' and score_of(call('ZINCRBY', PREFIX .. 'tenants', int(change), tenant))
    if backlog and backlog <= 0 then call('ZREM', PREFIX .. 'tenants', tenant) end
  end
  Record.flush() -- For the jobs that a fault has failed just now.
end
