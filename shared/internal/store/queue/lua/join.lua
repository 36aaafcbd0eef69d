-- Gives a booked worker to one invocation. Duplicates of its event lose, since
-- each invocation makes its own nonce.
-- In: worker, nonce, ms until the invocation ends.
-- Out: the worker's class and credit, or nothing if this invocation lost.
local worker = Workers.load(ARGV[2])
if not worker or worker.nonce and worker.nonce ~= ARGV[3] then return {} end
call('HSET', Workers.key(worker.id), 'nonce', ARGV[3], 'ends', NOW + ARGV[4])
Workers.hear(worker.id, worker.credit)
return { worker.class, worker.credit }
