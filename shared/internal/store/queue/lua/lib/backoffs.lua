-- The jobs that are due but sit out a backoff or wait in a side lane, by when they became due. The oldest wait counts them.
local Backoffs = ...
local Life = require('life')

function Backoffs.key(queue, tenant) return PREFIX .. 'backoffs:' .. queue .. (tenant ~= '' and ':' .. tenant or '') end

function Backoffs.list(job)
  local due = int(Life.waits_since(job))
  call('ZADD', Backoffs.key(job.queue, ''), due, job.id)
  call('ZADD', Backoffs.key(job.queue, job.tenant), due, job.id)
end

function Backoffs.unlist(queue, tenant, id)
  call('ZREM', Backoffs.key(queue, ''), id)
  call('ZREM', Backoffs.key(queue, tenant), id)
end

function Backoffs.add(job)
  job.in_backoff = true
  Backoffs.list(job)
end

function Backoffs.remove(job)
  job.in_backoff = nil
  Backoffs.unlist(job.queue, job.tenant, job.id)
end
