-- Gives a script its libraries. A library's file gets its table as `...` and fills it.
-- Redis makes all of a script's functions anew at each call, so a file runs only when something
-- is first wanted from its table. That also lets libraries require each other.
local libraries, in_use, run_library = {}, {}, nil

local NOT_RUN_YET = {
  __index = function(library, field)
    in_use[library[1]] = true
    run_library(library[1], setmetatable(library, nil))
    return library[field]
  end,
}

local function require(name)
  local library = libraries[name]
  if library then return library end
  libraries[name] = setmetatable({ name }, NOT_RUN_YET)
  return libraries[name]
end
