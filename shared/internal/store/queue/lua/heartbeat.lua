#!lua flags=allow-oom
-- Starts or renews a remote worker's attempts. Nobody else can end one that has run out of time, so this does.
-- In: owner, the most bytes that an attempt may stream, then for each attempt: ticket, its claim's id, and the bytes of its new delta or 0.
-- Out: for each attempt, -1 if it must stop, or else the number for its delta, which is 0 if that is not to be kept.
local Attempts = require('attempts')
local Commit = require('commit')
local Faults = require('faults')
local Record = require('record')
local Retry = require('retry')
local Roll = require('roll')
local Slots = require('slots')
local Spans = require('spans')
local Workers = require('workers')

local OWNER, MOST_STREAMED, FIRST, STRIDE = ARGV[2], tonumber(ARGV[3]), 4, 3
-- The worker's clock for a timeout starts later than ours, and it has the first say.
local SLACK = LEASE / 3

local function next_delta(job, bytes)
  local streamed = job.streamed and job.streamed.ticket == job.ticket and job.streamed or { ticket = job.ticket, deltas = 0, bytes = 0 }
  if bytes == 0 or streamed.bytes > MOST_STREAMED then return 0 end
  job.streamed = { ticket = job.ticket, deltas = streamed.deltas + 1, bytes = streamed.bytes + bytes }
  Record.save(job)
  return job.streamed.bytes <= MOST_STREAMED and job.streamed.deltas or 0
end

local function beat(id, ticket, bytes)
  local job = Attempts.begin(id, ticket, OWNER)
  if not job then return nil end
  if job.started + job.timeout + SLACK > NOW then return next_delta(job, bytes) end
  local wait = 1000 * math.min(2 ^ ((job.spent or 0) + 1), 60)
  if job.traced then Spans.cut_short(job, 'timeout') end
  Retry.fail_attempt(job, { code = 'timeout', message = 'the attempt took longer than its timeout', unknown = true, wait = wait })
end

local ids, replies, leases, claims, expires = Slots.preload(ARGV, FIRST, STRIDE), {}, {}, {}, int(NOW + Workers.REMOTE_LEASE)
for i = 1, #ids do
  local at = FIRST + (i - 1) * STRIDE
  local job = Record.load(ids[i])
  if job and job.stage == 'admitted' and job.ticket == ARGV[at] then claims[ARGV[at + 1]] = true end
  replies[i] = Faults.guard(ids[i], beat, ids[i], ARGV[at], ARGV[at + 2] + 0) or -1
  if replies[i] >= 0 then append(leases, expires, ARGV[at]) end
end
call_with('ZADD', PREFIX .. 'leases', leases)
for claim in pairs(claims) do
  Workers.remove(claim)
end
Roll.renew(string.match(OWNER, '^%S* (.*)$'), Workers.REMOTE_LEASE)
Commit.all()
return replies
