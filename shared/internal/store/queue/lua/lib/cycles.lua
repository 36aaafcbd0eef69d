-- A job waits for its children. So none of them may wait for that job, or for anything that waits for it.
local Cycles = ...
local Dependencies = require('dependencies')
local Life = require('life')
local Order = require('order')
local Pins = require('pins')
local Record = require('record')

-- The search is bounded. A cycle that is farther away ends at a deadline.
local MOST_SEEN = 2000
-- The jobs and batches that wait for this script's caller, and by order key, the rank of the first.
local waiters, orders

local function search(caller)
  local line, looked_at = {}, 0
  waiters, orders = {}, {}
  local function add(id)
    if not id or waiters[id] then return end
    local waiter, sort = Dependencies.parent(id)
    if not waiter or sort == 'bundle' or sort == 'job' and Life.FINAL[waiter.stage] then return end
    waiters[id] = true
    local rank = sort == 'job' and waiter.order and Order.rank(waiter)
    -- Those behind a job that is found already need no second look.
    local leads = rank and rank < (orders[waiter.order] or math.huge)
    if leads then orders[waiter.order] = rank end
    append(line, { waiter, leads })
    if sort == 'batch' then return end
    add(waiter.parent)
    add(waiter.batch)
  end
  local function add_all(ids)
    looked_at = looked_at + #ids
    Record.preload(ids)
    for _, id in ipairs(ids) do
      if Record.load(id) then add(id) end
    end
  end

  add(caller.id)
  for _, entry in ipairs(line) do
    local waiter, leads_order = entry[1], entry[2]
    if waiter.has_dependants and looked_at < MOST_SEEN then add_all(call('ZRANGE', Pins.key(waiter.id), 0, MOST_SEEN - looked_at - 1)) end
    if leads_order and looked_at < MOST_SEEN then add_all(Order.behind(waiter, MOST_SEEN - looked_at)) end
  end
end

-- refusal gives a status and its detail for a child that would never run.
function Cycles.refusal(caller, child)
  if not (child.after or child.order) then return end
  if not waiters then search(caller) end
  for _, id in ipairs(child.after or {}) do
    if waiters[id] then return 'after_cycle', id end
  end
  if child.order and orders[child.order] then return 'order_cycle', '' end
end
