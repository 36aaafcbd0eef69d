#!lua flags=allow-oom
-- Takes finished jobs out of Redis, now that their bundle is in the blob store.
-- In: the bundle's folder, then each job's id and its state as the bundle has it.
-- Out: 1 if they have left, 0 if one has changed and all stay.
local Archive = require('archive')
local Commit = require('commit')
local Record = require('record')
local Retention = require('retention')

local ids = {}
for i = 3, #ARGV, 2 do
  if call('MGET', PREFIX .. 'job:' .. ARGV[i])[1] ~= ARGV[i + 1] then return { 0 } end
  append(ids, ARGV[i])
end
Record.preload(ids)

local bundle = setmetatable({ id = int(next_seq()), folder = ARGV[2], count = #ids }, Archive.DECLARED)
for _, name in ipairs({ 'queue', 'tenant', 'stage', 'code', 'batch' }) do
  for i, id in ipairs(ids) do
    local job = Record.load(id)
    if not job or i > 1 and job[name] ~= bundle[name] then return { 0 } end
    bundle[name] = job[name]
  end
end

local function widen(range, position) return { math.min(range and range[1] or position, position), math.max(range and range[2] or 0, position) } end

local expiry = 0
for _, id in ipairs(ids) do
  local job = Record.load(id)
  bundle.seqs, bundle.lines = widen(bundle.seqs, job.seq + 0), job.line and widen(bundle.lines, job.line)
  if job.result_bytes then bundle.result_bytes = math.max(bundle.result_bytes or 0, job.result_bytes) end
  expiry = math.max(expiry, Retention.expiry(job))
end
-- Lines are restored when their batch expires. Jobs that something has kept past their time are looked at once a day.
Archive.add(bundle, not bundle.batch and (expiry > NOW and expiry or NOW + DAY))

for _, id in ipairs(ids) do
  local job = Record.load(id)
  Archive.add_name(id, bundle)
  if Retention.free_key(job) then Archive.add_name(Archive.key_name(job.dedupe), bundle) end
  Retention.evict(job)
end
Commit.all()
return { 1 }
