-- A job's deltas. They are a Redis stream while it runs. Once it has ended, Go packs them into its replay.
local Streams = ...

-- Readers who followed the job live get to its end before then, and need not unpack it.
local PACKED_AFTER = 1000

-- close is told of a job whose last attempt has ended.
function Streams.close(job)
  if call('EXISTS', PREFIX .. 'events:' .. job.id) == 1 then call('ZADD', PREFIX .. 'unpacked', NOW + PACKED_AFTER, job.id) end
end

function Streams.forget(job) call('UNLINK', PREFIX .. 'events:' .. job.id, PREFIX .. 'replay:' .. job.id, PREFIX .. 'progress:' .. job.id) end

-- keep is told of a job that is being suspended. Its readers keep its text until it runs again, from its top.
function Streams.keep(job) job.has_text = call('EXISTS', PREFIX .. 'events:' .. job.id) == 1 end

function Streams.forget_text(job)
  call('UNLINK', PREFIX .. 'events:' .. job.id)
  job.has_text = nil
end
