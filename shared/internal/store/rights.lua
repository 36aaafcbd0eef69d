#!lua flags=no-writes
-- Tries no command: it asks which of them the connection's user would be refused.
-- In: the commands with their arguments, apart by commas. K stands for the key.
-- Out: the names of those refused.
local refused = {}
for line in string.gmatch(ARGV[1], '[^,]+') do
  local words = {}
  for word in string.gmatch(line, '%S+') do
    words[#words + 1] = word == 'K' and KEYS[1] or word
  end
  -- A server without users lacks the function.
  local asked, allowed = pcall(function() return redis.acl_check_cmd(unpack(words)) end)
  if asked and not allowed then refused[#refused + 1] = words[1] end
end
return refused
