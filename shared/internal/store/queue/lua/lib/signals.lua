-- A job's signals queue by name, one for each wait. They are in the hash of its steps:
--   sNAME, tNAME   how many of that name have been sent, and taken
--   N NAME         the Nth, until it is taken, as the value of the step that takes it
--   kDIGEST        for an idempotency key, the digest of its payload
local Signals = ...
local Record = require('record')
local Steps = require('steps')

local MOST, MOST_UNREAD_BYTES = 10000, 1024 * 1024
local KEY_BYTES, NONE = 100, { count = 0, unread_bytes = 0 }

local function count(job, signals, bytes)
  local before = job.signals or NONE
  job.signals = { count = before.count + signals, unread_bytes = before.unread_bytes + bytes }
  Record.save(job)
end

-- earlier gives the digest of the payload that was sent under a key, or false.
function Signals.earlier(job, key) return call('HGET', Steps.key(job.id), 'k' .. key) end

-- refusal gives a status and its detail if a job has no room for a signal. One that it waits for
-- takes none. room, unless it is nil, is the bytes that Redis can spare for a job's signals.
function Signals.refusal(job, value, is_awaited, room)
  local signals = job.signals or NONE
  if signals.count >= MOST then return 'too_many_signals', 'a job may get at most ' .. int(MOST) .. ' signals' end
  if is_awaited then return end
  if signals.unread_bytes + #value > MOST_UNREAD_BYTES then
    return 'too_many_signals', 'the signals that a job has yet to wait for may come to ' .. int(MOST_UNREAD_BYTES / 2 ^ 20) .. ' MiB'
  end
  if room and signals.unread_bytes + #value + signals.count * KEY_BYTES > room then return 'full' end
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
