#!lua flags=allow-oom
-- Notes which blob store is this namespace's, unless another process has just done so.
-- In: the note as it was read, or ''; the new one.
-- Out: the note that stands.
local key = PREFIX .. 'blob_store'
if (call('GET', key) or '') == ARGV[2] then call('SET', key, ARGV[3]) end
return { call('GET', key) }
