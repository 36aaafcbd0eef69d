#!lua flags=allow-oom
-- Reads a secret, making it if there is none. It is a script so that callbacks
-- can be signed while Redis is full.
-- In: its name, the value to give it if it is new.
-- Out: its value.
redis.call('HSETNX', KEYS[1], ARGV[1], ARGV[2])
return redis.call('HGET', KEYS[1], ARGV[1])
