-- What ties a new job to other things: its idempotency key, parents, files, providers and batch.
local Links = ...
local Archive = require('archive')
local Batches = require('batches')
local Dependencies = require('dependencies')
local Files = require('files')
local Job = require('job')
local Life = require('life')
local Pins = require('pins')
local Queues = require('queues')
local Record = require('record')

-- check_key gives a status and its detail if an earlier job has the key.
function Links.check_key(job)
  if job.dedupe_mode == 'replace' then return end
  local id = call('GET', PREFIX .. 'dedupe:' .. job.dedupe)
  local bundle = not id and namespace.bundles > 0 and Archive.find(Archive.key_name(job.dedupe))
  if bundle then return 'archived', bundle.id end
  local earlier = id and Record.load(id)
  if not earlier or job.dedupe_mode == 'unless_failed' and Life.FINAL[earlier.stage] and earlier.stage ~= 'done' then return end
  return earlier.fingerprint == job.fingerprint and 'repeated' or 'key_conflict', earlier.id
end

local function token_limit(queue) return Queues.limit(Queues.load(queue), 'tokens_per_minute') or math.huge end

-- trim_route drops the providers that could never take the request, and says if any is left.
local function trim_route(job)
  if not job.route then return job.tokens <= token_limit(job.queue) end
  local route = {}
  for _, step in ipairs(job.route) do
    if job.tokens <= token_limit(step.queue) then append(route, step) end
  end
  if route[1] then
    job.route, job.economy = route, route[1] == job.route[1] and job.economy
    Job.amend(job, route[1])
  end
  return route[1]
end

-- check_needs gives a refusal and its detail if the job lacks a parent, a file or a provider.
function Links.check_needs(job, accepted)
  for _, id in ipairs(job.after or {}) do
    local parent = accepted[id] or Dependencies.parent(id)
    if not parent or parent.tenant ~= job.tenant then return 'no_parent', id end
  end
  for _, id in ipairs(job.files or {}) do
    if not Files.load(id, job.tenant) then return 'no_file', id end
  end
  if job.tokens and not trim_route(job) then return 'never_fits', int(token_limit(job.queue)) end
end

function Links.take_key(job)
  call('SET', PREFIX .. 'dedupe:' .. job.dedupe, job.id)
  if namespace.bundles > 0 then Archive.remove_name(Archive.key_name(job.dedupe)) end
end

function Links.make(job)
  if job.dedupe then Links.take_key(job) end
  if job.reserved then call('ZREM', PREFIX .. 'trash', job.reserved) end
  job.dedupe_mode, job.reserved, job.line_queues = nil, nil, nil
  for _, id in ipairs(job.files or {}) do
    Pins.add(id, job.id)
  end
  if job.after then Dependencies.link(job) end
  if job.loads then Batches.create(job) end
end
