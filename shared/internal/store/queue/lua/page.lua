#!lua flags=allow-oom
-- Merges sections of the job indexes by position, and reads no job.
-- In: 'newest' or 'oldest' for which come first, the positions to stay above and below,
--   the page's size, then for each index: its name, its first section and its last.
-- Out: the last sequence number; id and position of each job in Redis; and for the bundles that may have
--   jobs of the page, nearest first: the id, the folder, and the position that comes first.
local Archive = require('archive')
local Index = require('index')

local NEWEST, SIZE, BUNDLES_PER_READ = ARGV[2] == 'newest', tonumber(ARGV[5]), 200
local above, below = tonumber(ARGV[3]), math.min(tonumber(ARGV[4]), namespace.seq + 1)
local page, bundles = {}, {}

-- keep_first sorts {id, position} pairs and cuts them to the page's size. It says whether they fill it.
local function keep_first(list)
  table.sort(list, NEWEST and function(a, b) return a[2] > b[2] end or function(a, b) return a[2] < b[2] end)
  while #list > SIZE do
    table.remove(list)
  end
  return #list == SIZE
end

local function read_jobs(index, base)
  local low, high = '(' .. int(base + above), '(' .. int(base + below)
  local found = NEWEST and call('ZREVRANGEBYSCORE', index, high, low, 'WITHSCORES', 'LIMIT', 0, SIZE)
    or call('ZRANGEBYSCORE', index, low, high, 'WITHSCORES', 'LIMIT', 0, SIZE)
  for i = 1, #found, 2 do
    append(page, { found[i], found[i + 1] - base })
  end
  if #found == 0 or not keep_first(page) then return end
  if NEWEST then
    above = page[SIZE][2]
  else
    below = page[SIZE][2]
  end
end

-- A bundle that lies wholly in range gives at least one job, so SIZE of those are enough. Those that reach
-- over the edge where the page begins may give none, and are all kept.
local straddling = {}
local function read_bundles(index, base)
  local high, within = '(' .. int(base + Index.SECTION), 0
  repeat
    local found = call('ZREVRANGEBYSCORE', Archive.bundles_of(index), high, '(' .. int(base + above), 'WITHSCORES', 'LIMIT', 0, BUNDLES_PER_READ)
    for i = 1, #found, 2 do
      local id, first = string.match(found[i], '^(%d+) (%d+)$')
      local lowest, highest = tonumber(first), found[i + 1] - base
      if lowest < below then
        local straddles = NEWEST and highest >= below or not NEWEST and lowest <= above
        append(straddles and straddling or bundles, { id, NEWEST and highest or lowest })
        within = within + (straddles and 0 or 1)
      end
      high = '(' .. int(found[i + 1] + 0)
    end
    keep_first(bundles)
  until #found < 2 * BUNDLES_PER_READ or NEWEST and within >= SIZE
end

local function each_section(read)
  for i = 6, #ARGV, 3 do
    for section = tonumber(ARGV[i + 1]), tonumber(ARGV[i + 2]) do
      read(PREFIX .. ARGV[i], section * Index.SECTION)
    end
  end
end

each_section(read_jobs)
if namespace.bundles > 0 then each_section(read_bundles) end
local listed = {}
for _, list in ipairs({ straddling, bundles }) do
  for _, bundle in ipairs(list) do
    append(listed, { bundle[1], Archive.load(bundle[1]).folder, bundle[2] })
  end
end
return { namespace.seq, page, listed }
