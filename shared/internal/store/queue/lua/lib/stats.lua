-- Counters for metrics.
local Stats = ...

-- The upper bounds of the duration histograms, in ms. Go has the same list.
local BOUNDS = { 10, 100, 500, 1000, 5000, 15000, 60000, 300000, 900000, 3600000, math.huge }
-- Both by queue, then by name. A histogram has its buckets' counts, and their sum at 0.
local counters, histograms = {}, {}

local function entry(by_queue, queue)
  by_queue[queue] = {}
  return by_queue[queue]
end

function Stats.count(queue, name, amount)
  local counts = counters[queue] or entry(counters, queue)
  counts[name] = (counts[name] or 0) + amount
end

function Stats.observe(queue, name, duration)
  local named = histograms[queue] or entry(histograms, queue)
  local histogram, bucket = named[name] or entry(named, name), 1
  while duration > BOUNDS[bucket] do
    bucket = bucket + 1
  end
  histogram[bucket], histogram[0] = (histogram[bucket] or 0) + 1, (histogram[0] or 0) + (duration > 0 and duration or 0)
end

-- mean gives that of a duration, or false if there are too few to go by.
function Stats.mean(queue, name)
  local fields, count = { name }, 0
  for bucket = 1, #BOUNDS do
    append(fields, name .. int(bucket))
  end
  local totals = call('HMGET', PREFIX .. 'stats:' .. queue, unpack(fields))
  for i = 2, #totals do
    count = count + (totals[i] or 0)
  end
  return count >= 20 and (totals[1] or 0) / count
end

function Stats.flush()
  for queue, named in pairs(histograms) do
    for name, histogram in pairs(named) do
      for bucket, amount in pairs(histogram) do
        Stats.count(queue, bucket == 0 and name or name .. int(bucket), amount)
      end
    end
  end
  local unwritten = counters
  counters, histograms = {}, {}
  for queue, counts in pairs(unwritten) do
    for name, amount in pairs(counts) do
      call('HINCRBY', PREFIX .. 'stats:' .. queue, name, int(amount))
    end
  end
end
