-- Order keys: of the unfinished jobs that share one, only the first leaves the stage held.
local Order = ...
local Life = require('life')
local Record = require('record')

local function key(job) return PREFIX .. 'order:' .. job.order end

function Order.is_first(job) return call('ZRANK', key(job), job.id) == 0 end

function Order.join(job)
  call('ZADD', key(job), job.seq, job.id)
  -- Kept apart from the record, so that losing the record cannot block the key.
  call('HSET', PREFIX .. 'orders', job.id, job.order)
end

function Order.leave(job)
  call('ZREM', key(job), job.id)
  call('HDEL', PREFIX .. 'orders', job.id)
  local first = call('ZRANGE', key(job), 0, 0)[1]
  local follower = first and Record.load(first)
  if follower and follower.stage == 'held' then
    Life.advance(follower)
  elseif first and not follower then
    call('ZADD', PREFIX .. 'timers', NOW, first) -- The sweep will salvage it.
  end
end
