#!lua flags=allow-oom
-- Stores the format version and the configured limits. Overrides and running state stay.
-- Any process adds what is missing. Only one that imposes its configuration changes what is
-- there, and not while a later one is in force: that lasts while it is imposed again and again.
-- In: add or impose; when the configuration was made, or 0 for now; its digest; how long it
--   stays in force; ms between alerts (0 for none); the three arguments of Quotas.configure and the two of
--   Prices.configure; then each queue's configuration as JSON.
-- Out: when the configuration was made.
local Commit = require('commit')
local Prices = require('prices')
local Queues = require('queues')
local Quotas = require('quotas')

local made = ARGV[3] == '0' and NOW or tonumber(ARGV[3])
local current = call('HMGET', KEYS[1], 'config_made', 'config_until', 'quotas', 'prices')
local imposes = ARGV[2] == 'impose' and (made >= (tonumber(current[1]) or 0) or NOW >= tonumber(current[2]))

call('HSET', KEYS[1], 'format', '2')
call(imposes and 'HSET' or 'HSETNX', KEYS[1], 'alerts_every', ARGV[6])
if imposes then call('HSET', KEYS[1], 'config_made', int(made), 'config', ARGV[4], 'config_until', int(NOW + ARGV[5])) end
if not current[3] or imposes and current[3] ~= ARGV[7] then Quotas.configure(ARGV[7], ARGV[8], ARGV[9]) end
if not current[4] or imposes and current[4] ~= ARGV[10] then Prices.configure(ARGV[10], ARGV[11]) end
-- A remote kind's queue is in no process's list unless the file names it, and must forget what an earlier file said.
for _, name in ipairs(imposes and Queues.names() or {}) do
  local queue = Queues.load(name)
  if queue.declared then Queues.configure(queue, queue.declared) end
end
for i = 12, #ARGV do
  local configured = cjson.decode(ARGV[i])
  local queue = Queues.load(configured.name)
  -- A queue that was never configured has no circuit_wait.
  if imposes or not queue.circuit_wait then Queues.configure(queue, configured) end
  Queues.save(queue)
  call('SADD', PREFIX .. 'queues', queue.name)
end
Commit.all()
return { made }
