-- When Redis runs short, finished jobs move to the blob store in bundles. A bundle's jobs have the same
-- queue, tenant, stage, error code and batch, so it stands for them in the indexes and the counts.
-- It never changes: whatever would change one of its jobs first has Go restore them all.
local Archive = ...
local Fields = require('fields')
local Index = require('index')
local Tallies = require('tallies')

Archive.DECLARED = Fields.declare({
  id = false, -- a sequence number, as text
  folder = false, -- holds its blob
  count = false, -- of its jobs
  -- As its jobs have them.
  queue = false,
  tenant = false,
  stage = false,
  code = false,
  batch = false,
  result_bytes = false, -- the largest
  -- The lowest and the highest.
  seqs = false,
  lines = false,
  -- Set by recall.
  chores = false, -- the names of those that wait for it
  for_retry = false, -- its jobs are to run again, so it should wait for room
})
local COUNTS, DUE = PREFIX .. 'archived', PREFIX .. 'bundles_due'

local function key(id) return PREFIX .. 'bundle:' .. id end

function Archive.load(id) return Fields.decode(call('GET', key(id)), Archive.DECLARED) end
function Archive.save(bundle) call('SET', key(bundle.id), Fields.encode(bundle)) end

-- A name is a job's id, or key_name of its idempotency key. It is kept as 78 bits of its digest, in one
-- of many hashes, since Redis packs a small hash tightly.
function Archive.key_name(dedupe) return 'key ' .. dedupe end

local function entry(name)
  local digest = redis.sha1hex(name)
  return PREFIX .. 'names:' .. int(tonumber(string.sub(digest, 1, 4), 16) % 16384), string.sub(digest, 5, 20)
end

function Archive.add_name(name, bundle)
  local hash, field = entry(name)
  call('HSET', hash, field, bundle.id)
end

-- find gives the bundle that has a name, or false.
function Archive.find(name)
  local id = namespace.bundles > 0 and call('HGET', entry(name))
  return id and Archive.load(id)
end

-- remove_name says whether it was there. With a bundle, it leaves another's alone.
function Archive.remove_name(name, bundle)
  if bundle and call('HGET', entry(name)) ~= bundle.id then return false end
  return call('HDEL', entry(name)) == 1
end

-- bundles_of is the set of the bundles whose jobs belong in an index. Each is scored as the last
-- of its jobs would be. Its member is its id, a space, and the first one's position.
function Archive.bundles_of(index) return PREFIX .. 'bundles:' .. string.sub(index, #PREFIX + 1) end

local function count_field(index, stage) return stage .. ' ' .. string.sub(index, #PREFIX + 1) end

function Archive.count(index, stage) return Tallies.get(COUNTS, count_field(index, stage)) end

-- enter counts a bundle in, or with a sign of -1 out.
local function enter(bundle, sign)
  local indexes = { [Index.of_queue(bundle.queue)] = bundle.seqs, [Index.of_tenant(bundle.queue, bundle.tenant)] = bundle.seqs }
  if bundle.batch then indexes[Index.of_batch(bundle.batch)] = bundle.lines end
  if bundle.stage == 'failed' then indexes[Index.of_cause(bundle.queue, bundle.code)] = bundle.seqs end
  for index, positions in pairs(indexes) do
    local member, field = bundle.id .. ' ' .. int(positions[1]), count_field(index, bundle.stage)
    if sign > 0 then
      call('ZADD', Archive.bundles_of(index), int(Index.SECTIONS[bundle.stage] * Index.SECTION + positions[2]), member)
    else
      call('ZREM', Archive.bundles_of(index), member)
    end
    Tallies.add(COUNTS, field, sign * bundle.count)
  end
  namespace.bundles = call('HINCRBY', KEYS[1], 'bundles', sign)
end

-- add takes the time at which to restore the bundle, if there is one.
function Archive.add(bundle, due)
  Archive.save(bundle)
  enter(bundle, 1)
  call('ZREM', PREFIX .. 'trash', bundle.folder)
  if due then call('ZADD', DUE, int(due), bundle.id) end
end

function Archive.remove(bundle)
  call('DEL', key(bundle.id))
  enter(bundle, -1)
  call('ZADD', PREFIX .. 'trash', NOW, bundle.folder)
  call('ZREM', DUE, bundle.id)
end

-- recall has the sweep restore a bundle soon.
function Archive.recall(bundle, for_retry)
  bundle.for_retry = for_retry
  Archive.save(bundle)
  call('ZADD', DUE, NOW, bundle.id)
end
