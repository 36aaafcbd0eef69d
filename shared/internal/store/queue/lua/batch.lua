#!lua flags=allow-oom
-- Reads batches, after cancelling them, retrying their failed lines, deleting or dropping them if asked.
-- In: get, cancel, retry, note, weigh, delete or drop; tenant; then ids. drop is for a batch whose jobs are gone.
--   retry takes one id, then the lines' error code or '', and the time by which they had failed, or 0 for none.
--   note takes one id, then its faults. weigh takes one id, then its tokens.
-- Out: {status, record, counts of queued, running, done, failed and cancelled} for each id.
--   The status archived has, in the record's place, the id of a bundle to restore first.
local Batches = require('batches')
local Commit = require('commit')
local Counts = require('counts')
local Fields = require('fields')
local Index = require('index')
local Pins = require('pins')
local Retention = require('retention')

local ACTION, TENANT = ARGV[2], ARGV[3]
local LAST_ID = (ACTION == 'retry' or ACTION == 'note' or ACTION == 'weigh') and 4 or #ARGV
local statuses, details, replies = {}, {}, {}

local function act(batch)
  if ACTION == 'cancel' and batch.state ~= 'cancelled' then
    if batch.finished then return 'wrong_state' end
    Batches.cancel(batch, 'cancelled', 'cancelled', 'the batch was cancelled')
  elseif ACTION == 'retry' then
    if batch.state ~= 'running' and batch.state ~= 'done' then return 'wrong_state' end
    if ARGV[6] ~= '0' then
      -- A retry that is still under way keeps its lines.
      batch.retry = batch.chore == 'retry' and batch.retry or {}
      batch.retry[ARGV[5]] = tonumber(ARGV[6])
      Batches.start_chore(batch, 'retry')
    end
    Batches.touch(batch.id)
  elseif ACTION == 'note' and batch.state == 'loading' then
    batch.faults = ARGV[5]
    Batches.save(batch)
  elseif ACTION == 'weigh' then
    batch.tokens = tonumber(ARGV[5])
    Batches.save(batch)
  elseif ACTION == 'delete' then
    local bundle = Retention.delete_batch(batch)
    if bundle then return 'archived', bundle.id end
  elseif ACTION == 'drop' then
    Batches.remove(batch)
    -- With its pins gone, no holder that lets go later can list it as due again.
    call('UNLINK', Pins.key(batch.id))
  end
  return 'ok'
end

for i = 4, LAST_ID do
  local batch = ACTION == 'drop' and Batches.load(ARGV[i]) or Batches.visible(ARGV[i], TENANT)
  statuses[i] = 'not_found'
  if batch then
    statuses[i], details[i] = act(batch)
  end
end
Commit.all()
for i = 4, LAST_ID do
  local batch = statuses[i] ~= 'not_found' and not details[i] and Batches.load(ARGV[i])
  append(replies, batch and { statuses[i], Fields.encode(batch), Counts.of_states(Index.of_batch(batch.id)) } or { statuses[i], details[i] })
end
return replies
