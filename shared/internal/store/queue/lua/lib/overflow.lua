-- Sends economy lines live. Where their queue has a backlog cap, they stay suspended until the sweep
-- finds room under it, as a loader would: or else a provider's batch that fails would shut out every other caller.
local Overflow = ...
local Due = require('due')
local Faults = require('faults')
local Intake = require('intake')
local Record = require('record')
local Retry = require('retry')

local KEY = PREFIX .. 'overflow'

local function name_of(job) return job.queue .. ' ' .. job.tenant end
local function line_of(name) return KEY .. ':' .. name end

local function release(job)
  job.woke = NOW
  Retry.requeue(job, nil, nil, true)
end

-- go_live takes a suspended line that is in no pool. An answer that its part brings before it runs still counts.
function Overflow.go_live(job)
  if not Intake.has_cap(job.queue) then return release(job) end
  job.overflows, job.hold, job.hold_until, job.retime = true, nil, nil, true
  Record.save(job)
  call('ZADD', line_of(name_of(job)), job.seq, job.id)
  call('ZADD', KEY, 'NX', NOW, name_of(job))
end

function Overflow.leave(job)
  call('ZREM', line_of(name_of(job)), job.id)
  job.overflows = nil
end

-- admit releases up to `most` lines, of each queue and tenant in turn.
function Overflow.admit(most)
  for _, name in ipairs(Due.members('overflow', 10)) do
    local queue, tenant = string.match(name, '^(%S*) (.*)$')
    local ids = most > 0 and call('ZRANGE', line_of(name), 0, most - 1) or {}
    for _, id in ipairs(ids) do
      if not Intake.take_room(queue, tenant) then break end
      call('ZREM', line_of(name), id)
      local job = Record.load(id)
      if job and job.overflows then Faults.guard(id, release, job) end
      most = most - 1
    end
    if call('EXISTS', line_of(name)) == 0 then
      call('ZREM', KEY, name)
    elseif ids[1] then
      call('ZADD', KEY, NOW, name)
    end
  end
end
