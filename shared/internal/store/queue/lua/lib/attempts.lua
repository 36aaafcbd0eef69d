-- The start of an attempt, which start.lua makes and finish.lua may have to make up for.
local Attempts = ...
local Life = require('life')
local Stats = require('stats')

function Attempts.start(job, owner)
  if job.started == '' then Stats.observe(job.queue, 'wait', NOW - job.due) end
  Life.move(job, 'running')
  job.owner, job.started = owner, NOW_TEXT
end
