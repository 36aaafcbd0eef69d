-- Notes for how long one request wants a job. The job is cancelled once none does.
-- In: the job's id, the request's id, for how many ms, and '1' if the request has left.
-- Out: nothing.
local REQUEST, ENDS, LEFT = ARGV[3], NOW + ARGV[4], ARGV[5] == '1'
local job = Record.load(ARGV[2])

local function want()
  local wanted, latest = {}, ENDS
  for request, ends in pairs(job.more.wanted or {}) do
    if request ~= REQUEST and ends > NOW then wanted[request], latest = ends, max(latest, ends) end
  end
  if LEFT and Life.deadline(job) <= NOW then return Life.miss_deadline(job) end
  if latest <= NOW then return Life.stop(job, CANCELLED, 'cancelled', 'its client left') end
  wanted[REQUEST] = ENDS
  if not LEFT and ENDS > Life.deadline(job) then Record.amend(job, { ttl = ENDS - Life.due(job) }) end
  job.more.wanted, job.more.abandon_at, job.retime = wanted, latest < Life.deadline(job) and latest or nil, true
  Record.save(job)
end

if job and job.place < DONE then want() end
-- An identical request may have taken the key since. The retry that comes next is for this job.
if job and job.place <= DONE and LEFT and job.more.dedupe then call('SET', PREFIX .. 'dedupe:' .. job.more.dedupe, job.id) end
commit()
return {}
