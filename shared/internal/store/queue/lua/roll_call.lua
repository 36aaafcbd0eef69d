#!lua flags=allow-oom
-- In: nothing.
-- Out: pairs of a live process's name and its kinds; then, for each need of each queue, its kind and its count of jobs.
local Queues = require('queues')
local Roll = require('roll')
local Sidelanes = require('sidelanes')

local waiting = {}
for _, name in ipairs(Sidelanes.queues()) do
  for need, jobs in pairs(Queues.load(name).needs or {}) do
    local _, _, _, kind = Sidelanes.parse(need)
    append(waiting, kind, jobs)
  end
end
return { Roll.live(), waiting }
