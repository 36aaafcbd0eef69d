#!lua flags=allow-oom
-- Lists a blob folder in the trash before anything is written to it. The script
-- that adopts it takes it off, so a crash between the two leaves no orphan.
-- In: the folder, ms until it is deleted.
-- Out: nothing.
call('ZADD', PREFIX .. 'trash', NOW + ARGV[3], ARGV[2])
return {}
