#!lua flags=allow-oom
-- In: nothing.
-- Out: the time, the dispatcher's and the reaper's last sweep, 1 if a dispatcher is live.
local times = call('HMGET', KEYS[1], 'dispatcher_at', 'reaper_at')
return { NOW, tonumber(times[1]) or 0, tonumber(times[2]) or 0, namespace.dispatcher_live and 1 or 0 }
