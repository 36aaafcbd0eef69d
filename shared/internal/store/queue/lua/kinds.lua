#!lua flags=allow-oom
-- In: nothing.
-- Out: pairs of a remote kind's name and its declaration; then the kinds of each live process that runs jobs.
local Roll = require('roll')

return { call('HGETALL', PREFIX .. 'kinds'), Roll.kinds() }
