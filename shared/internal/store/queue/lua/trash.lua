-- Keeps the list of blob folders to delete. A folder is listed before anything is
-- written to it, and the script that adopts it takes it off, so a crash leaves no orphan.
-- In: reserve, a folder, ms until it is deleted
--     take, the most to give, ms until they are given again if nobody reports them gone
-- Out: for take, the folders that are due.
if ARGV[2] == 'reserve' then
  call('ZADD', PREFIX .. 'trash', NOW + ARGV[4], ARGV[3])
  return {}
end
local folders = due('trash', ARGV[3])
for _, folder in ipairs(folders) do call('ZADD', PREFIX .. 'trash', NOW + ARGV[4], folder) end
return folders
