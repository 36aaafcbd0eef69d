-- Redis runs Lua 5.1, with its own globals and without the libraries that reach outside.
std = 'lua51'
not_globals = { 'io', 'os', 'package', 'debug', 'dofile', 'loadfile', 'module', 'print' }
read_globals = { 'redis', 'cjson', 'KEYS', 'ARGV' }
max_line_length = 150

-- Package script puts a prelude's names, and those of require.lua, before each file of its folder.
local function share_prelude(folder, names)
  files[folder] = { read_globals = names }
  files[folder .. '/prelude.lua'] = { ignore = { '211', '241' } } -- Its locals are used elsewhere.
end
local store = 'shared/internal/store/'
share_prelude(store .. 'migrate/lua', { 'call', 'PREFIX', 'LEASE', 'NOW', 'int' })
share_prelude(store .. 'queue/lua', {
  'SCRIPT', 'in_use', 'call', 'PREFIX', 'LEASE', 'DAY', 'NOW', 'TODAY', 'NOW_TEXT', 'int', 'score_of', 'next_seq', 'append', 'call_with',
  namespace = { fields = {
    seq = { read_only = false }, saved_seq = { read_only = false }, dispatcher_live = { read_only = false }, bundles = { read_only = false },
    has_plans = { read_only = false }, has_prices = {},
  } },
})
files[store .. 'script/require.lua'] = { ignore = { '211', '221', '241' } }
