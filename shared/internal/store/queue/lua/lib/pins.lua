-- A job, batch or file does not expire while a job or schedule that needs it pins it.
local Pins = ...

function Pins.key(id) return PREFIX .. 'pins:' .. id end
function Pins.exist(id) return call('EXISTS', Pins.key(id)) == 1 end
function Pins.add(id, holder) call('ZADD', Pins.key(id), next_seq(), holder) end

function Pins.remove(id, holder)
  if call('ZREM', Pins.key(id), holder) == 1 and not Pins.exist(id) then call('ZADD', PREFIX .. 'timers', 'NX', NOW, id) end
end

function Pins.remove_all(job)
  for _, ids in ipairs({ job.after or {}, job.files or {} }) do
    for _, id in ipairs(ids) do
      Pins.remove(id, job.id)
    end
  end
end
