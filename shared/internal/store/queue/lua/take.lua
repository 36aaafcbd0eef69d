#!lua flags=allow-oom
-- A remote worker's claim. It is a taker while it waits, and its inbox keeps its tickets until the
-- first heartbeat, so the same claim gets the same jobs again.
-- In: the claim's id, its worker's name, kinds, the most jobs and bytes, 1 if it may wait, and 1 if it has been waiting.
-- Out: 1 if it is to wait, then the tickets that it has got.
local Commit = require('commit')
local Roll = require('roll')
local Slots = require('slots')
local Takers = require('takers')
local Workers = require('workers')

local ID, PROCESS, KINDS, MOST, BYTES = ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[5]), tonumber(ARGV[6])

Roll.sign(PROCESS, KINDS, Workers.REMOTE_LEASE)
if not Workers.load(ID) then
  if ARGV[8] == '1' then return { 0 } end -- A resend has ended it.
  local new = Workers.new({ id = ID, class = 'remote', kinds = KINDS, process = PROCESS, credit = MOST, byte_credit = BYTES })
  new.given, new.given_bytes = 0, 0
  Workers.join(new, PROCESS, NOW + Takers.FOREVER)
end
local claim = Workers.hear(ID, 0, 0)
if claim.given == 0 then
  Workers.save(claim, NOW + LEASE)
  Takers.call_up(claim)
  Commit.all()
end
if claim.given == 0 and ARGV[7] == '1' then return { 1 } end

local tickets, reply = Workers.unread(ID, '0-0'), { 0 }
for i, id in ipairs(Slots.preload(tickets, 1, 1)) do
  local job = Slots.holder(id, tickets[i])
  if job and job.stage == 'admitted' then append(reply, tickets[i]) end
end
if #reply == 1 then
  Workers.remove(ID)
elseif claim.credit >= 0 then
  Workers.save(Workers.hear(ID, -1, 0), NOW)
end
Commit.all()
return reply
