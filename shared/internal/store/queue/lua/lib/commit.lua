-- The end of every script that changes jobs.
local Commit = ...
local Admit = require('admit')
local Batches = require('batches')
local Chores = require('chores')
local Faults = require('faults')
local Queues = require('queues')
local Record = require('record')
local Retention = require('retention')
local Slots = require('slots')
local Stats = require('stats')
local Usage = require('usage')

-- all follows up what the changes set off, each within its own budget, and writes everything out.
function Commit.all()
  repeat
    if in_use.record then Record.flush() end
  until not (in_use.chores and Chores.run_next() or in_use.batches and Batches.settle_next() or in_use.admit and Admit.run_next())
  if in_use.slots then Slots.flush() end
  if in_use.retention then Retention.flush() end
  if in_use.queues then Queues.flush() end
  if in_use.stats then Faults.guard(nil, Stats.flush) end
  if namespace.seq ~= namespace.saved_seq then call('HSET', KEYS[1], 'seq', int(namespace.seq)) end
  namespace.saved_seq = namespace.seq
  if in_use.usage then Usage.flush() end
end
