-- What the sweep notes of each queue once a second, so that no job has to: the charts' samples, and when a job was last done.
-- A minute's sample is its number, the totals of done and failed at its start, and the largest backlog seen in it.
local Samples = ...
local Index = require('index')

local MINUTES_KEPT = 1441

local function stats(name) return PREFIX .. 'stats:' .. name end

-- done_at is right to about a second while a dispatcher sweeps. It is 0 if none is known.
function Samples.done_at(name) return tonumber(call('HGET', stats(name), 'done_at') or '') or 0 end

local function note_minute(name, done, failed)
  local key, minute, queued = PREFIX .. 'samples:' .. name, int(math.floor(NOW / 60000)), Index.count(Index.of_queue(name), Index.QUEUED)
  local start, most = string.match(call('LRANGE', key, -1, -1)[1] or '', '^(' .. minute .. ' %d+ %d+) (%d+)$')
  if start and queued <= most + 0 then return end
  if start then call('LTRIM', key, 0, -2) end
  call('RPUSH', key, (start or minute .. ' ' .. done .. ' ' .. failed) .. ' ' .. int(queued))
  call('LTRIM', key, -MINUTES_KEPT, -1)
end

-- take is given the queues' names, and when the sweep before this one ran.
function Samples.take(names, swept_at)
  if math.floor(swept_at / 1000) == math.floor(NOW / 1000) then return end
  for _, name in ipairs(names) do
    local totals = call('HMGET', stats(name), 'done', 'failed', 'done_seen')
    local done, seen = totals[1] or '0', totals[3]
    if done ~= seen then call('HSET', stats(name), 'done_seen', done) end
    -- What was done while nobody swept may be as old as the sweep before.
    if seen and done ~= seen then call('HSET', stats(name), 'done_at', int(swept_at)) end
    note_minute(name, done, totals[2] or '0')
  end
end
