-- Records whose fields are declared. One that is unset reads as false, and an undeclared one is an error.
local Fields = ...

local function refuse(name) error('there is no field ' .. tostring(name), 3) end
local STRICT = { __index = function(_, name) refuse(name) end }

local function set(record, name, value)
  if rawget(getmetatable(record).__index, name) == nil then refuse(name) end
  rawset(record, name, value)
end

-- declare takes a table in which each field is false. It gives the metatable for records with those fields.
function Fields.declare(fields) return { __index = setmetatable(fields, STRICT), __newindex = set } end
Fields.refuse = refuse

-- decode gives false for text that is missing or is not a record.
function Fields.decode(text, declared)
  local ok, record = pcall(cjson.decode, text)
  return ok and type(record) == 'table' and setmetatable(record, declared)
end

function Fields.encode(record)
  for name, value in pairs(record) do
    if value == false then record[name] = nil end
  end
  return cjson.encode(record)
end
