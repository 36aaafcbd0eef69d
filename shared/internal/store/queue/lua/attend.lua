#!lua flags=allow-oom
-- A dispatcher says what it can launch workers for, and gets back such jobs that another has set aside.
-- In: its workers' kinds and longest timeout, their process's name if all share one, and its deploy's mark or ''.
-- Out: nothing.
local Commit = require('commit')
local Queues = require('queues')
local Roll = require('roll')
local Sidelanes = require('sidelanes')
local Suspects = require('suspects')
local Workers = require('workers')

local KINDS, LONGEST, PROCESS, DEPLOY = ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]

Roll.sign(PROCESS ~= '' and PROCESS or '(lambda)', KINDS, LEASE)
-- Live workers are preferred, so those with the old code would get jobs to their invocations' end.
if DEPLOY ~= '' and call('HGET', KEYS[1], 'deploy') ~= DEPLOY then
  call('HSET', KEYS[1], 'deploy', DEPLOY)
  Workers.close_invocations()
end

local budget = 100
for _, name in ipairs(Sidelanes.queues()) do
  for need in pairs(Queues.load(name).needs or {}) do
    local class, group_size, over, kind = Sidelanes.parse(need)
    local limited = group_size and PROCESS ~= ''
    if class ~= 'remote' and over < LONGEST and Workers.runs(KINDS, kind) and (not limited or Suspects.has_room(PROCESS, group_size)) then
      budget = budget - Sidelanes.bring_back(name, need, limited and math.min(budget, group_size) or budget)
    end
  end
end
Commit.all()
return {}
