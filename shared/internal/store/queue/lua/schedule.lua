#!lua flags=allow-oom
-- Stores, stops or deletes a schedule, or passes over a tick that could make no job.
-- In: put, key, tenant, definition, the files it uses as JSON, its next time, the most for a tenant, its name in lower case
--     delete, key
--     stop, key, its definition as read, a time that never comes, why
--     redefine, key, its definition as read, the new one
--     skip, key, the tick's time, the next time, the error
-- Out: ok, not_found, too_many_schedules, or no_file and the file's id.
local Commit = require('commit')
local Files = require('files')
local Pins = require('pins')

local ACTION, KEY = ARGV[2], ARGV[3]
local record, holder = PREFIX .. 'schedule:' .. KEY, 'schedule ' .. KEY
local stored = call('HMGET', record, 'tenant', 'uses', 'definition', 'stopped', 'listed_as')

local function unlink()
  call('ZREM', PREFIX .. 'schedules', KEY)
  call('ZREM', PREFIX .. 'schedule_keys', stored[5] or KEY)
  if not stored[1] then return end
  for _, id in ipairs(cjson.decode(stored[2])) do
    Pins.remove(id, holder)
  end
  call('SREM', PREFIX .. 'schedules:' .. stored[1], KEY)
end

if ACTION == 'put' then
  local tenant, uses, listed_as = ARGV[4], cjson.decode(ARGV[6]), ARGV[9] .. ' ' .. KEY
  for _, id in ipairs(uses) do
    if not Files.load(id, tenant) then return { 'no_file', id } end
  end
  -- Putting the same schedule again must neither repeat a tick nor lose one that is due.
  if stored[3] == ARGV[5] and stored[1] == tenant and not stored[4] then return { 'ok' } end
  if stored[1] ~= tenant and call('SCARD', PREFIX .. 'schedules:' .. tenant) >= tonumber(ARGV[8]) then
    return { 'too_many_schedules', 'a tenant may have at most ' .. ARGV[8] .. ' schedules' }
  end
  -- A tick that is already due stays so, or replacing a schedule during an outage would lose it.
  local due_at = score_of(call('ZSCORE', PREFIX .. 'schedules', KEY))
  unlink()
  for _, id in ipairs(uses) do
    Pins.add(id, holder)
  end
  -- The last tick was another definition's, and perhaps another tenant's.
  call('DEL', record)
  call('HSET', record, 'tenant', tenant, 'definition', ARGV[5], 'uses', ARGV[6], 'listed_as', listed_as)
  call('SADD', PREFIX .. 'schedules:' .. tenant, KEY)
  call('ZADD', PREFIX .. 'schedules', due_at and due_at <= NOW and int(due_at) or ARGV[7], KEY)
  call('ZADD', PREFIX .. 'schedule_keys', 0, listed_as)
elseif not stored[1] then
  unlink()
  return { 'not_found' }
elseif ACTION == 'delete' then
  unlink()
  call('DEL', record)
elseif ACTION == 'stop' and stored[3] == ARGV[4] then
  call('ZADD', PREFIX .. 'schedules', ARGV[5], KEY)
  call('HSET', record, 'stopped', 1, 'last_error', ARGV[6])
elseif ACTION == 'redefine' and stored[3] == ARGV[4] then
  call('HSET', record, 'definition', ARGV[5])
elseif ACTION == 'skip' and score_of(call('ZSCORE', PREFIX .. 'schedules', KEY)) == tonumber(ARGV[4]) then
  call('ZADD', PREFIX .. 'schedules', ARGV[5], KEY)
  call('HSET', record, 'last_at', NOW, 'last_id', '', 'last_error', ARGV[6])
end
Commit.all()
return { 'ok' }
