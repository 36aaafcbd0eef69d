#!lua flags=allow-oom
-- Changes a queue's live settings.
-- In: the queue, then pairs of a name and a value. An empty value restores the configured one.
-- Out: nothing.
local Admit = require('admit')
local Commit = require('commit')
local Lanes = require('lanes')
local Queues = require('queues')

local queue = Queues.load(ARGV[2])
local overrides = queue.overrides or {}
for i = 3, #ARGV, 2 do
  if ARGV[i] == 'paused' then
    queue.paused = ARGV[i + 1] == '1' or nil
  else
    overrides[ARGV[i]] = tonumber(ARGV[i + 1])
  end
end
queue.overrides = next(overrides) and overrides
Queues.save(queue)
Lanes.unpark_freed(queue)
Admit.touch(queue.name)
Commit.all()
return {}
