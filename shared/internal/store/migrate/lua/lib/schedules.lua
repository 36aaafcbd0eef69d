-- Respells the cron expressions that format 1 accepted and that are now refused as ambiguous. Each keeps its ticks.
-- Format 1 also listed schedules by their keys alone.
local Schedules = ...

local function respell(expression)
  local fields, changed = {}, false
  -- What is not ASCII was a space.
  for field in string.gmatch(expression, '[!-~]+') do
    fields[#fields + 1] = field
  end
  for position, field in ipairs(fields) do
    local items = {}
    for item in string.gmatch(field, '[^,]+') do
      items[#items + 1] = item
    end
    -- A day field with no item left the other day field to decide, as * does.
    local spelling = #items > 0 and table.concat(items, ',') or '*'
    if #fields == 6 and position ~= 4 and position ~= 6 then spelling = string.gsub(spelling, '%?', '*') end
    fields[position], changed = spelling, changed or spelling ~= field
  end
  return changed and table.concat(fields, ' ')
end

-- rewrite edits the text, since decoding it would round the numbers in a job's input.
function Schedules.rewrite(key)
  local record = PREFIX .. 'schedule:' .. key
  local before, quoted, after = string.match(call('HGET', record, 'definition') or '', '^(.-"cron":)("[^"]*")(.*)$')
  local readable, expression = pcall(cjson.decode, quoted)
  local spelling = readable and respell(expression)
  if spelling then call('HSET', record, 'definition', before .. '"' .. spelling .. '"' .. after) end
end

function Schedules.list_by_name(key)
  local record = PREFIX .. 'schedule:' .. key
  local listed_as = string.lower(string.match(call('HGET', record, 'definition') or '', '^{"name":"([^"]*)"') or '') .. ' ' .. key
  call('ZREM', PREFIX .. 'schedule_keys', key)
  call('ZADD', PREFIX .. 'schedule_keys', 0, listed_as)
  call('HSET', record, 'listed_as', listed_as)
end
