-- A Redis that is new, or has lost its data, must be told the queues' limits first.
if not meta[1] then return redis.error_reply('UNCONFIGURED namespace') end
