-- The end of every script that changes jobs.
local Commit = ...
local Admit = require('admit')
local Batches = require('batches')
local Chores = require('chores')
local Faults = require('faults')
local Parts = require('parts')
local Payers = require('payers')
local Plans = require('plans')
local Pools = require('pools')
local Queues = require('queues')
local Record = require('record')
local Reservations = require('reservations')
local Retention = require('retention')
local Slots = require('slots')
local Spans = require('spans')
local Spending = require('spending')
local Stats = require('stats')
local Unfunded = require('unfunded')
local Usage = require('usage')

local function follow_up()
  return in_use.chores and Chores.run_next()
    or in_use.batches and Batches.settle_next()
    or in_use.unfunded and Unfunded.review_next()
    or in_use.admit and Admit.run_next()
    or in_use.spans and Spans.note_touched()
end

-- all follows up what the changes set off, each within its own budget, and writes everything out.
function Commit.all()
  repeat
    if in_use.record then Record.flush() end
  until not follow_up()
  if in_use.slots then Slots.flush() end
  if in_use.retention then Retention.flush() end
  if in_use.queues then Queues.flush() end
  if in_use.plans then Plans.flush() end
  if in_use.pools then Pools.flush() end
  if in_use.parts then Parts.flush() end
  if in_use.payers then Payers.flush() end
  if in_use.stats then Faults.guard(nil, Stats.flush) end
  if namespace.seq ~= namespace.saved_seq then call('HSET', KEYS[1], 'seq', int(namespace.seq)) end
  namespace.saved_seq = namespace.seq
  if in_use.reservations then Faults.guard(nil, Reservations.flush) end
  if in_use.spending then Faults.guard(nil, Spending.flush) end
  if in_use.usage then Usage.flush() end
end
