#!lua flags=allow-oom
-- Gives a launched worker to one invocation. Duplicates of its event lose, since
-- each invocation makes its own nonce.
-- In: worker, nonce, ms until the invocation ends.
-- Out: the worker's class, credit and byte credit, or nothing if this invocation lost.
local Workers = require('workers')

local worker = Workers.load(ARGV[2])
if not worker or worker.nonce and worker.nonce ~= ARGV[3] then return {} end
Workers.join(worker, ARGV[3], NOW + ARGV[4])
Workers.save(Workers.hear(worker.id, worker.credit, worker.byte_credit), NOW + LEASE)
return { worker.class, worker.credit, worker.byte_credit }
