-- Merges sections of the job indexes by sequence number, and reads no record.
-- In: 'newest' or 'oldest' for which come first, the sequence numbers to stay above and
--   below, the page's size, then for each index: its name, its first place and its last.
-- Out: id and sequence number of each job.
local newest, above, below, size = ARGV[2] == 'newest', tonumber(ARGV[3]), min(tonumber(ARGV[4]), last_seq + 1), tonumber(ARGV[5])
local page = {}

local function read(index, base)
  local low, high = '(' .. int(base + above), '(' .. int(base + below)
  local found = newest and call('ZREVRANGEBYSCORE', index, high, low, 'WITHSCORES', 'LIMIT', 0, size)
    or call('ZRANGEBYSCORE', index, low, high, 'WITHSCORES', 'LIMIT', 0, size)
  if #found == 0 then return end
  for i = 1, #found, 2 do page[#page + 1] = { found[i], found[i + 1] - base } end
  table.sort(page, newest and function(a, b) return a[2] > b[2] end or function(a, b) return a[2] < b[2] end)
  if #page < size then return end
  for i = #page, size + 1, -1 do page[i] = nil end
  if newest then above = page[size][2] else below = page[size][2] end
end

for i = 6, #ARGV, 3 do
  for place = tonumber(ARGV[i + 1]), tonumber(ARGV[i + 2]) do read(PREFIX .. ARGV[i], place * SECTION) end
end
return { last_seq, page }
