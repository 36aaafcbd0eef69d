#!lua flags=allow-oom
-- In: nothing.
-- Out: pairs of a remote kind's name and its declaration; then of a live process's name and its kinds.
local Roll = require('roll')

return { call('HGETALL', PREFIX .. 'kinds'), Roll.live() }
