-- Edits what is stored as JSON.
local Stored = ...

function Stored.decode(text)
  local ok, value = pcall(cjson.decode, text)
  return ok and type(value) == 'table' and value
end

-- change leaves a key alone that is missing or cannot be read.
function Stored.change(name, edit)
  local value = Stored.decode(call('MGET', PREFIX .. name)[1])
  if not value then return end
  edit(value)
  call('SET', PREFIX .. name, cjson.encode(value))
end

function Stored.rename(fields, old, new)
  if fields[old] == nil then return end
  fields[new], fields[old] = fields[old], nil
end
