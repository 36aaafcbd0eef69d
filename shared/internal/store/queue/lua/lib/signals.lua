-- A job's signals queue by name, one for each wait. They are in the hash of its steps:
--   sNAME, tNAME   how many of that name have been sent, and taken
--   N NAME         the Nth, until it is taken, as the value of the step that takes it
--   kDIGEST        for an idempotency key, the digest of its payload
local Signals = ...
local Record = require('record')
local Steps = require('steps')

local MOST, MOST_UNREAD_BYTES = 10000, 1024 * 1024

local function count(job, signals, bytes)
  local before = job.signals or { count = 0, unread_bytes = 0 }
  job.signals = { count = before.count + signals, unread_bytes = before.unread_bytes + bytes }
  Record.save(job)
end

-- earlier gives the digest of the payload that was sent under a key, or false.
function Signals.earlier(job, key) return call('HGET', Steps.key(job.id), 'k' .. key) end

-- refusal gives a status and its detail if a job has no room for a signal.
function Signals.refusal(job, value)
  if not job.signals then return end
  if job.signals.count >= MOST then return 'too_many_signals', 'a job may get at most ' .. int(MOST) .. ' signals' end
  if job.signals.unread_bytes + #value > MOST_UNREAD_BYTES then
    return 'too_many_signals', 'the signals that a job has yet to wait for may come to ' .. int(MOST_UNREAD_BYTES / 2 ^ 20) .. ' MiB'
  end
end

function Signals.add(job, name, value, key, digest)
  local number = call('HINCRBY', Steps.key(job.id), 's' .. name, 1)
  call('HSET', Steps.key(job.id), int(number) .. ' ' .. name, value, 'k' .. key, digest)
  count(job, 1, #value)
end

-- take gives the oldest of a name, or false.
function Signals.take(job, name)
  local key = Steps.key(job.id)
  local field = int((tonumber(call('HGET', key, 't' .. name) or '') or 0) + 1) .. ' ' .. name
  local value = call('HGET', key, field)
  if not value then return false end
  call('HDEL', key, field)
  call('HINCRBY', key, 't' .. name, 1)
  count(job, 0, -#value)
  return value
end
