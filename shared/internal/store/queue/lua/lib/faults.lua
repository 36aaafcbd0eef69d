-- Redis undoes nothing when a script fails, and one script works on many jobs. So
-- an error in the work on one job fails that job, and the script goes on with the others.
local Faults = ...
local Life = require('life')
local Record = require('record')
local Repair = require('repair')

local KEY, KEPT = PREFIX .. 'faults', 100

-- guard gives what work does, or nothing after an error. id is the job's, if the work is on one.
function Faults.guard(id, work, ...)
  local ok, result = pcall(work, ...)
  if ok then return result end
  local text = tostring(type(result) == 'table' and result.err or result)
  -- A cluster that is down or moving its keys is no job's fault.
  if string.find(text, 'cluster', 1, true) or string.find(text, 'rehashing', 1, true) then error(result, 0) end
  call('RPUSH', KEY, SCRIPT .. ' ' .. (id or '') .. ' ' .. text)
  call('LTRIM', KEY, -KEPT, -1)
  local job = id and Record.load(id)
  if job and not Life.FINAL[job.stage] then Repair.fail_after_error(job) end
end

-- take gives the errors that are yet to be logged: each is the script, the job's id and the text.
function Faults.take() return call('LPOP', KEY, KEPT) or {} end
