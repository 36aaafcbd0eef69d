-- Reads a secret, making it if there is none. It is a script so that callbacks
-- can be signed while Redis is full.
-- In: its name, the value to give it if it is new.
-- Out: its value.
local key = PREFIX .. 'secrets'
call('HSETNX', key, ARGV[2], ARGV[3])
return { call('HGET', key, ARGV[2]) }
