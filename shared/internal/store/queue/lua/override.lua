-- Changes a queue's live settings.
-- In: the queue, then pairs of a name and a value. An empty value restores the configured one.
-- Out: nothing.
local queue = Queues.load(ARGV[2])
for i = 3, #ARGV, 2 do
  if ARGV[i] == 'paused' then
    queue.paused = ARGV[i + 1] == '1' or nil
  else
    queue['override_' .. ARGV[i]] = tonumber(ARGV[i + 1])
  end
end
Queues.save(queue)
Admit.unpark_freed(queue)
Admit.touch(queue.name)
commit()
return {}
