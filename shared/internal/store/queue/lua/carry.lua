#!lua flags=allow-oom
-- What a carrier does with its part. Each action is safe to send twice, and its steps keep a stale worker from sending one too soon.
-- In: the carrier's id, an action, and what that takes:
--     look     nothing
--     gather   the share of the price that lines pay
--     note     Progress of Go, as JSON
--     settle   for each line its position, and its details and result as finish.lua takes them
--     close    Ending of Go, as JSON
-- Out: not_found; or ok, what gather gives, the part, the ms until it is to be cancelled and until it goes live, and why its queue is closed.
local Carried = require('carried')
local Commit = require('commit')
local Fields = require('fields')
local Gathering = require('gathering')
local Parts = require('parts')
local Pools = require('pools')
local Record = require('record')
local Steps = require('steps')

local part = Parts.load(ARGV[2])
local pool = part and not part.is_dropped and Pools.load(part.pool)
if not pool then return { 'not_found' } end
local actions = {}

-- Each poll is a step that waits, and there can be more of them than a job may have. Heavier lines may have come too.
function actions.look()
  local carrier = Record.load(part.id)
  if carrier and part.pauses then Steps.forget_last(carrier, 'pause ' .. int(part.pauses)) end
  if carrier then
    carrier.reply_bytes = Parts.weight(pool)
    Record.save(carrier)
  end
  part.pauses = (part.pauses or 0) + 1
  Parts.save(part)
end

function actions.gather() return Gathering.take(part, pool, tonumber(ARGV[4])) end

function actions.note()
  if part.rest then return end
  local progress = cjson.decode(ARGV[4])
  for _, name in ipairs({ 'sent', 'provider_id', 'state', 'answered' }) do
    part[name] = progress[name] or part[name]
  end
  if progress.code or progress.accepted then
    part.code, part.message = progress.code or false, progress.message or false
  end
  if progress.accepted then Parts.accept(part, pool) end
  Parts.save(part)
end

function actions.settle()
  for i = 4, #ARGV, 3 do
    Carried.settle(part, tonumber(ARGV[i]), ARGV[i + 1] ~= '' and cjson.decode(ARGV[i + 1]) or {}, ARGV[i + 2])
  end
end

function actions.close() Parts.close(part, cjson.decode(ARGV[4])) end

local said = actions[ARGV[3]]()
Commit.all()
local live_in = (part.live_at or NOW) - NOW
return { 'ok', said or '', Fields.encode(part), live_in - Gathering.notice(pool), live_in, Gathering.closed_for(pool) or '' }
