package queue

// The keys of format 2. Each begins with "{NAMESPACE}:", whose hash tag keeps a namespace on one primary.
// A name in brackets is the file of lua/lib that says more.
//
// The namespace:
//
//	meta                        the format, the sequence counter, whose configuration is in force, and the last sweeps
//	blob_store                  which one goes with this Redis
//	keys, secrets               API keys and signing secrets, which package access keeps with the slots of streams and waits
//	readers, reader:ID          the WebSockets' readers, with sockets…: see access/lua/readers.lua
//
// A job:
//
//	job:ID                      its state, which is all that a move reads and writes (job)
//	request:ID, result:ID       its input and its result. Over InlineMax, either is in the blob store
//	events:ID, progress:ID      its deltas and progress while it runs (streams)
//	replay:ID                   its deltas afterwards, compressed. If they are larger than its result or InlineMax, they are a blob
//	steps:ID, children:ID       its steps and signals, and all the jobs that it has called (steps, signals, children)
//	waits:ID, pins:ID           whom it waits for, and who needs it (dependencies, pins)
//	dedupe:…, refused:…         the job of an idempotency key, and the refusals that are kept for that key
//	order:…, orders             the line of an order key, and each job's key (order)
//
// A queue:
//
//	queues, queue:QUEUE         their names; limits, hours, rate buckets and circuits (queues)
//	queue:QUEUE:only_limit      what the shortcut of submit.lua needs of those
//	jobs:QUEUE[:TENANT]         every job, by stage and position: the lanes, slots, counts and lists at once (index)
//	causes:QUEUE, cause:…       the failed jobs' error codes, and the jobs with each
//	turns:…, parked:QUEUE       the tenants that wait for a turn, and those at their own limit (lanes)
//	side:…, side_queues         the side lanes, and the queues that have any (sidelanes)
//	movable:…                   the waiting jobs that have a fallback (fallback)
//	backoffs:…                  those in a backoff or a side lane, for the oldest wait (backoffs)
//	stats:…, samples:…          counters, and their values by the minute (stats)
//	reported                    those counters as they were last reported
//
// Workers:
//
//	ready, processing, leases   tickets, from admission to finish (slots)
//	workers, worker:ID          the live workers (workers)
//	inbox:ID, open:…            a worker's tickets, and the workers that have room
//	suspects                    the jobs that may have killed a shared process (suspects)
//	kinds, roll, roll_due       the remote kinds; the live processes with their kinds (roll)
//
// Tenants and money:
//
//	tenants                     each one's backlog
//	quotas, over_quota          their quotas, and who waits for them (quotas)
//	prices, plan:TENANT         (prices, plans)
//	reservations, unfunded…     what calls in flight may cost, and the jobs that wait for money (reservations, unfunded)
//	bills, bills_due            the calls whose usage is yet to be settled (usage)
//	usage:DAY…                  what was used (usage)
//	usage:daily:…               what a tenant has spent, as is usage:monthly:… (spending)
//	usage:quota_used:DAY        the tenants ranked, as is usage:spent:MONTH (rankings)
//
// Batches, files and schedules:
//
//	batch:ID, lines:ID          a batch, and the index of its lines (batches)
//	pools:…, pool:…             an economy batch's pools and their lines, with pool_counts (pools)
//	parts:…, carried…           its parts, and their lines' bills (parts, carried)
//	overflow…                   the lines that wait for room to go live (overflow)
//	file:ID, schedule:…         an upload (files), and a schedule
//	batches…, files:…           their lists, as are schedules… and schedule_keys
//
// The archive (archive):
//
//	bundle:N, bundles:…         a bundle, and the bundles' places in the lists
//	names:…, archived           which bundle holds each id and idempotency key, and the counts
//
// What the sweep has to do:
//
//	timers                      whatever comes next for each job, batch and file
//	chores, chores_waiting      work on many jobs (chores)
//	trash                       the blob folders to delete (retention)
//	unpacked, bundles_due       the streams to pack, and the bundles to bring back
//	spans                       the waits and lost attempts of traced jobs, to send (spans)
//	alerts, faults              the failures to tell of (notify), and the scripts' errors to log (faults)
