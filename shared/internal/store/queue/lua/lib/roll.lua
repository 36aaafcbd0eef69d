-- The roll of the processes that run jobs, with their kinds. It is only for showing: no job goes by it.
local Roll = ...
local Due = require('due')

local KINDS, DUE = PREFIX .. 'roll', PREFIX .. 'roll_due'

function Roll.sign(process, kinds, lasts)
  call('HSET', KINDS, process, kinds)
  call('ZADD', DUE, int(NOW + lasts), process)
end

function Roll.renew(process, lasts) call('ZADD', DUE, 'XX', int(NOW + lasts), process) end

function Roll.drop_silent(limit)
  for _, process in ipairs(Due.members('roll_due', limit)) do
    call('HDEL', KINDS, process)
    call('ZREM', DUE, process)
  end
end

-- live gives each live process's name, and then its kinds.
function Roll.live()
  local all = {}
  for _, process in ipairs(call('ZRANGEBYSCORE', DUE, '(' .. NOW_TEXT, '+inf')) do
    append(all, process, call('HGET', KINDS, process) or '')
  end
  return all
end
