-- A queue's hours are open whenever its zone's clocks show a time from `opens` to before `closes`, in ms since midnight.
-- Each of their `periods` is a time, and the zone's offset from then until the next one's.
local Hours = ...

local function period_now(hours)
  local number = 1
  while hours.periods[number + 1] and hours.periods[number + 1][1] <= NOW do
    number = number + 1
  end
  return number
end

local function since_opening(hours, time, period) return (time + hours.periods[period][2] - hours.opens) % DAY end

-- closed_until gives when a queue with hours opens, or false if it is open.
function Hours.closed_until(queue)
  local hours = queue.hours
  local time, length = NOW, (hours.closes - hours.opens) % DAY
  for period = period_now(hours), #hours.periods do
    local since, ends = since_opening(hours, time, period), hours.periods[period + 1] and hours.periods[period + 1][1] or math.huge
    if since >= length then time = time + DAY - since end
    if time < ends then return time > NOW and time end
    time = ends
  end
end

-- open_for gives how long a queue with hours has been open.
function Hours.open_for(queue) return Hours.closed_until(queue) and 0 or since_opening(queue.hours, NOW, period_now(queue.hours)) end
