#!lua flags=allow-oom
-- Notes for how long one request waits for a job. The job is cancelled once none does.
-- In: the job's id, the request's id, for how many ms, and '1' if the request has left.
-- Out: nothing.
local Commit = require('commit')
local Endings = require('endings')
local Job = require('job')
local Life = require('life')
local Links = require('links')
local Record = require('record')

local REQUEST, ENDS, LEFT = ARGV[3], NOW + ARGV[4], ARGV[5] == '1'
local job = Record.load(ARGV[2])

local function note_waiter()
  local waiters, latest = {}, ENDS
  for request, ends in pairs(job.waiters or {}) do
    if request ~= REQUEST and ends > NOW then
      waiters[request], latest = ends, math.max(latest, ends)
    end
  end
  if LEFT and Life.deadline(job) <= NOW then return Endings.miss_deadline(job) end
  if latest <= NOW then return Endings.cancel(job, 'its client left') end
  waiters[REQUEST] = ENDS
  if not LEFT and ENDS > Life.deadline(job) then Job.amend(job, { deadline = ENDS - Life.due(job) }) end
  job.waiters, job.abandon_at, job.retime = waiters, latest < Life.deadline(job) and latest, true
  Record.save(job)
end

if job and not Life.FINAL[job.stage] then note_waiter() end
-- An identical request may have taken the key since. The retry that comes next is for this job.
if job and LEFT and job.dedupe and job.stage ~= 'failed' and job.stage ~= 'cancelled' then Links.take_key(job) end
Commit.all()
return {}
