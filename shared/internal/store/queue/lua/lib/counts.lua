-- How many jobs an index has, with those in the archive.
local Counts = ...
local Archive = require('archive')
local Index = require('index')

function Counts.of_stage(index, stage)
  local archived = namespace.bundles > 0 and Archive.count(index, stage) or 0
  return Index.count(index, Index.bounds(Index.SECTIONS[stage])) + archived
end

-- of_states gives the queued, running, done, failed and cancelled.
function Counts.of_states(index)
  local counts = { Index.count(index, Index.QUEUED) }
  for _, stage in ipairs({ 'running', 'done', 'failed', 'cancelled' }) do
    append(counts, Counts.of_stage(index, stage))
  end
  return counts
end
