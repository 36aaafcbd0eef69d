#!lua
-- Records an uploaded file, before its blob is written, so that expiry finds every blob.
-- In: id, its record as JSON, ms to keep it, ms for which a link can still write it.
-- Out: its record.
local Fields = require('fields')
local Files = require('files')

local id, file = ARGV[2], Fields.decode(ARGV[3], Files.DECLARED)
file.expires, file.writable_until = NOW + ARGV[4], NOW + ARGV[5]
call('SET', PREFIX .. 'file:' .. id, Fields.encode(file), 'NX')
call('SADD', PREFIX .. 'files:' .. file.tenant, id)
call('ZADD', PREFIX .. 'timers', 'NX', file.expires, id)
return { call('GET', PREFIX .. 'file:' .. id) }
