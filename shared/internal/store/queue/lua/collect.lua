#!lua flags=allow-oom
-- Goes before a worker's read of the jobs that were started for it.
-- In: worker, the last inbox entry that it read.
-- Out: the time.
call('XTRIM', PREFIX .. 'inbox:' .. ARGV[2], 'MINID', ARGV[3])
return { NOW }
