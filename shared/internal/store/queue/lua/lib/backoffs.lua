-- The jobs that are due but sit out a backoff, by when they became due. The oldest wait counts them.
local Backoffs = ...
local Life = require('life')

function Backoffs.key(queue, tenant) return PREFIX .. 'backoffs:' .. queue .. (tenant ~= '' and ':' .. tenant or '') end

function Backoffs.add(job)
  job.in_backoff = true
  call('ZADD', Backoffs.key(job.queue, ''), int(Life.due(job)), job.id)
  call('ZADD', Backoffs.key(job.queue, job.tenant), int(Life.due(job)), job.id)
end

function Backoffs.remove(job)
  job.in_backoff = nil
  call('ZREM', Backoffs.key(job.queue, ''), job.id)
  call('ZREM', Backoffs.key(job.queue, job.tenant), job.id)
end
