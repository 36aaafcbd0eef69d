-- Cancels some of the unfinished jobs that need a file, and erases it once none is left.
-- In: tenant, id.
-- Out: not_found, more (call again) or ok.
local id, LIMIT = ARGV[3], 100
local file = Retention.load_file(id, ARGV[2])
if not file then return { 'not_found' } end
local holders = call('ZRANGE', PREFIX .. 'pins:' .. id, 0, LIMIT - 1)
for _, holder in ipairs(holders) do
  local job = Record.load(holder)
  if job and job.place < DONE then Life.stop(job, CANCELLED, 'source_deleted', 'the file ' .. id .. ' was deleted') end
  call('ZREM', PREFIX .. 'pins:' .. id, holder)
end
if #holders < LIMIT then Retention.erase_file(id, file) end
commit()
return { #holders < LIMIT and 'ok' or 'more' }
