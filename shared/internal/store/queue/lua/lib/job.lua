-- A job's state: its fields, and the three lines that they are stored as. Go reads them in record.go.
-- The request and the result have keys of their own, which no transition reads.
--
-- The first line changes at each move. Its numbers stay text, since most are only carried along.
--   stage     see life.lua
--   seq       its position among the namespace's jobs
--   created   when it was submitted
--   due       when it may first run, or empty for when it was created
--   ticket    its latest admission's, see slots.lua
--   owner     the worker that started that ticket, a space, and the worker's request id
--   started   when its latest attempt did
--   finished  when it reached a final stage
--
-- The second line is its policy, which only Job.amend changes.
--   kind, queue, tenant, timeout, max_attempts, keep, deadline   as in the API
--   priority  0 for high to 2 for low
--   class     io or cpu, the size of worker that it needs; or remote
--
-- The third line is JSON, with those OPTIONAL fields that are set.
local Job = ...
local Fields = require('fields')

local OPTIONAL = {
  -- Given at submit.
  fail_if_lost = false, -- it is not repeated if its outcome is unknown
  own_keep = false, -- the caller chose `keep`, which then holds for a failure too
  own_scope = false, -- a tenant's key gave the callback, or the batch
  order = false, -- the digest of its order key
  dedupe = false, -- the digest of its idempotency key
  fingerprint = false, -- what a request with the same key must match
  after = false, -- the ids of its parents
  gathers = false, -- a parent's failure ends it only once all are final
  refers = false, -- its input takes in their results
  files = false, -- the ids that it keeps from expiring: its uploads, or a callback's subject
  callback = false, -- the URL
  trace = false, -- the traceparent of its submit
  traced = false, -- spans of it are recorded
  route = false, -- its providers, each with a queue, model, timeout, max_attempts and max_wait
  tokens = false, -- the estimate that admission reserves
  prompt = false, -- the prompt's part of that
  open_answers = false, -- how many answers it asks for with no limit to their length
  model = false, -- the one that its input names
  bytes = false, -- the size of an input in the blob store
  reply_bytes = false, -- the size that a large reply is expected to have
  folder = false, -- where its blobs are, if it has any
  loads = false, -- it is a batch's loader
  batch = false, -- the id of the batch that it is a line of
  line = false, -- its position there, from 1
  parent = false, -- the job whose step called it
  depth = false, -- how many such are above it
  max_cost = false, -- for it and its children
  chose_normal = false, -- the caller asked for that priority
  economy = false, -- it goes through its provider's batch, and counts there as so many requests. A loader's batch is such
  carries = false, -- it is a part's carrier
  -- Read by submit.lua, and not stored.
  live_after = false, -- for a loader's batch
  dedupe_mode = false, -- see DedupeMode in Go
  line_queues = false, -- where a loader's lines will go, if that is known
  reserved = false, -- the folder to take off the trash
  -- Set on its way.
  hold = false, -- why it is held or suspended
  hold_until = false, -- and until when
  wait_reason = false, -- why a traced job waits, unless that is for dispatch
  wait_since = false, -- and since when, unless that is its creation
  step = false, -- which provider of its route it is at
  step_since = false, -- since when it has waited there
  spent = false, -- how many attempts have counted against max_attempts
  attempts = false, -- the latest ones that failed
  call = false, -- its latest attempt's: the cost, whether that is estimated and the provider's id, or its bill while that is open
  money = false, -- see payers.lua
  unfunded = false, -- the account that it waits for
  refused_seq = false, -- the sequence number at which a max_cost first failed one of its children
  to_weigh = false, -- its worker is to check its reservation against the input with the parents' results in place
  misses = false, -- how many of its leases ran out unstarted
  aside = false, -- it waits in a side lane, and its timeout is known to be over this
  died_once = false, -- a process that it shared has died under it
  group_size = false, -- the most jobs that its worker may run at once, since one has died under it
  failed_seq = false, -- the sequence number at which its present provider last failed it
  free_retries = false, -- the count of the failures that spent no attempt, with the last one's code and message
  in_backoff = false, -- it is listed in backoffs.lua
  position = false, -- where it stands for its order key, if not at its seq
  code = false, -- the error that it ended with. A batch's bad line comes with one
  message = false, -- and that error's text
  param = false, -- and what its provider blamed
  provider_code = false, -- and the provider's own code
  blocked = false, -- a parent's end ended it, so that parent's retry revives it
  has_dependants = false, -- some job has it in `after`
  parents_due = false, -- the latest time at which a parent is due
  parents_bytes = false, -- the size of the parents' results that it may take in
  streamed = false, -- a remote attempt's ticket, and how many deltas and bytes it has sent
  saved = false, -- the key that a remote attempt has last been given for its file
  failed_by = false, -- the latest tickets that remote workers have finished with a failure
  result_bytes = false, -- the size of a result in the blob store, or of a child's
  callbacks = false, -- how many it has had
  waiters = false, -- until when each request waits for it, by the request's id
  abandon_at = false, -- when it is cancelled for want of a waiter
  followed = false, -- someone listens for its moves
  retried_by = false, -- the call that last retried it
  input_version = false, -- rises when its input is replaced
  pool = false, -- the one that it waits in
  part = false, -- the one whose answer it would take
  overflows = false, -- it is to go live, and waits for room in its queue's backlog
  via_batch = false, -- its outcome came from there
  -- Of its durable steps.
  step_count = false,
  step_bytes = false, -- the size of their values
  awaits = false, -- the name of the one that it is suspended for
  woke = false, -- when it last stopped being
  round = false, -- how often it has been retried since it has had steps
  children = false, -- how many it has made
  signals = false, -- their count, and the unread_bytes of those that no step has taken
  file = false, -- the key of the file that it had saved by its last step
  has_text = false, -- its stream is still there from the run that suspended it
}
local DECLARED = Fields.declare(OPTIONAL)

local FIRST_LINE = '^([%l_]+)|(%d+)|(%d+)|(%d*)|([^|]*)|([^|]*)|(%d*)|(%d*)\n()'
local POLICY = '^([^|]*)|([^|]+)|([^|]*)|([012])|(%a+)|(%d+)|(%d+)|(%d+)|(%d+)$'
local find, match, sub, setmetatable = string.find, string.match, string.sub, setmetatable

-- A job inherits from its optional fields if it has any, then from its policy, then from OPTIONAL.
-- The jobs of one call mostly share a policy, so each is read once.
local policies, set_optional = {}, nil

local function policy_of(text)
  local kind, queue, tenant, priority, class, timeout, max_attempts, keep, deadline = match(text, POLICY)
  if not kind then return nil end
  local policy = {
    kind = kind,
    queue = queue,
    tenant = tenant,
    priority = priority + 0,
    class = class,
    timeout = timeout,
    max_attempts = max_attempts + 0,
    keep = keep + 0,
    deadline = deadline + 0,
    policy_line = '\n' .. text .. '\n',
    optional = false,
    policy = false,
    __index = false,
    __newindex = set_optional,
  }
  policy.policy, policy.__index, policies[text] = policy, policy, policy
  return setmetatable(policy, DECLARED)
end

-- attach gives a job its optional fields. json is their stored text, for as long as they stay the same.
local function attach(job, optional, json)
  local policy = job.policy
  rawset(job, 'optional', { __index = setmetatable(optional, policy), __newindex = set_optional, json = json })
  return setmetatable(job, job.optional)
end

function set_optional(job, name, value)
  if rawget(OPTIONAL, name) == nil then Fields.refuse(name) end
  if not value and not job[name] then return end
  if not job.optional then attach(job, {}) end
  job.optional.json = nil
  rawset(job.optional.__index, name, value or nil)
end

-- make adds the fields that only this call knows. Record.flush goes by them.
local function make(id, policy, stage, seq, created, due, ticket, owner, started, finished)
  return setmetatable({
    id = id,
    stage = stage,
    seq = seq,
    created = created,
    due = due,
    ticket = ticket,
    owner = owner,
    started = started,
    finished = finished,
    saved_stage = stage, -- as Redis has it
    saved_policy = policy,
    unsaved = false, -- it is on the list to be written
    moved = false, -- its index entries are out of date
    retime = false, -- its timer is
    text = false, -- as last written
  }, policy)
end

-- parse gives false for text that is not a job's state.
function Job.parse(id, text)
  local stage, seq, created, due, ticket, owner, started, finished, second = match(text, FIRST_LINE)
  local newline = second and find(text, '\n', second, true)
  if not newline then return false end
  local line = sub(text, second, newline - 1)
  local policy = policies[line] or policy_of(line)
  if not policy then return false end
  local job = make(id, policy, stage, seq, created, due == '' and created or due, ticket, owner, started, finished)
  if newline == #text then return job end
  local json = sub(text, newline + 1)
  local optional = Fields.decode(json)
  return optional and attach(job, optional, json)
end

-- draft makes a job that is not stored. policy is its second line.
function Job.draft(id, policy, optional)
  local job = make(id, policies[policy] or policy_of(policy), 'new', '0', NOW_TEXT, NOW_TEXT, '', '', '', '')
  for name, value in pairs(optional) do
    job[name] = value
  end
  return job
end

function Job.text(job)
  local created, optional = job.created, job.optional
  if optional and not optional.json then
    -- Newer Redis versions look into the metatable of what they encode, for a name that is not declared.
    local policy, fields = job.policy, setmetatable(optional.__index, nil)
    optional.json = next(fields) and cjson.encode(fields) or ''
    setmetatable(fields, policy)
  end
  -- stylua: ignore
  return job.stage .. '|' .. job.seq .. '|' .. created .. '|' .. (job.due == created and '' or job.due) .. '|' .. job.ticket
    .. '|' .. job.owner .. '|' .. job.started .. '|' .. job.finished .. job.policy_line .. (optional and optional.json or '')
end

-- amend changes any of a job's queue, priority, timeout, max_attempts and deadline.
function Job.amend(job, to)
  local timeout, max_attempts = to.timeout or job.timeout + 0, to.max_attempts or job.max_attempts
  local text = string.format('%s|%s|%s|%d|%s|', job.kind, to.queue or job.queue, job.tenant, to.priority or job.priority, job.class)
    .. string.format('%d|%d|%d|%d', timeout, max_attempts, job.keep, to.deadline or job.deadline)
  setmetatable(job.optional and job.optional.__index or job, policies[text] or policy_of(text))
end
