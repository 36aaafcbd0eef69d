-- Stores the format version and the configured limits. Overrides and running state stay.
-- In: ms between alerts (0 for none), then each queue's configuration as JSON.
-- Out: nothing.
call('HSET', KEYS[1], 'format', '1', 'alerts_every', ARGV[2])
for i = 3, #ARGV do
  local configured = cjson.decode(ARGV[i])
  local queue = Queues.load(configured.name)
  for name, value in pairs(configured) do queue[name] = value end
  Queues.save(queue)
  call('SADD', PREFIX .. 'queues', queue.name)
end
commit()
return {}
