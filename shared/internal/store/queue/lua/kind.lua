#!lua flags=allow-oom
-- Declares a remote kind or withdraws it. Its queue exists for as long as it has such a kind.
-- In: the kind's name, its queue, its declaration or '' to withdraw it, the queue's default
--   configuration as JSON, and the most kinds and the most bytes that all may come to.
-- Out: 1, or 0 if there is no room for it.
local Commit = require('commit')
local Queues = require('queues')

local KEY, NAME, QUEUE, DECLARATION = PREFIX .. 'kinds', ARGV[2], ARGV[3], ARGV[4]
if (call('HGET', KEY, NAME) or '') == DECLARATION then return { 1 } end

local all, count, bytes, in_use_by_others = call('HGETALL', KEY), 1, #DECLARATION, false
for i = 1, #all, 2 do
  if all[i] ~= NAME then
    count, bytes = count + 1, bytes + #all[i + 1]
    in_use_by_others = in_use_by_others or string.match(all[i], '^[^.]*') == QUEUE
  end
end

local queue = Queues.load(QUEUE)
if DECLARATION == '' then
  call('HDEL', KEY, NAME)
  queue.declared = in_use_by_others and queue.declared
elseif count > tonumber(ARGV[6]) or bytes > tonumber(ARGV[7]) then
  return { 0 }
else
  call('HSET', KEY, NAME, DECLARATION)
  queue.declared = cjson.decode(ARGV[5])
  if not queue.circuit_wait then Queues.configure(queue, queue.declared) end
  call('SADD', PREFIX .. 'queues', QUEUE)
end
Queues.save(queue)
Commit.all()
return { 1 }
