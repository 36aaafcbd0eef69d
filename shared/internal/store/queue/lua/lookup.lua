#!lua flags=allow-oom
-- Finds the job that has an idempotency key.
-- In: the key's digest.
-- Out: the job's id or '', then the folder of the bundle that has it, or ''.
local Archive = require('archive')

local id = call('GET', PREFIX .. 'dedupe:' .. ARGV[2])
local bundle = not id and Archive.find(Archive.key_name(ARGV[2]))
return { id or '', bundle and bundle.folder or '' }
