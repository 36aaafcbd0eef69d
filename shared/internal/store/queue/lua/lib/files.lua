-- Uploaded files.
local Files = ...
local Fields = require('fields')

Files.DECLARED = Fields.declare({
  tenant = false,
  folder = false, -- holds its blob
  expires = false, -- unless it is pinned
  writable_until = false, -- an upload link to it is valid until then
})

function Files.is_file(id) return string.sub(id, 1, 5) == 'file_' end

-- load gives a file to a caller who sees one tenant, or all if tenant is empty.
function Files.load(id, tenant)
  local file = Fields.decode(call('GET', PREFIX .. 'file:' .. id), Files.DECLARED)
  return file and (tenant == '' or file.tenant == tenant) and file
end

function Files.erase(id, file)
  call('DEL', PREFIX .. 'file:' .. id)
  call('SREM', PREFIX .. 'files:' .. file.tenant, id)
  call('ZREM', PREFIX .. 'timers', id)
  -- An upload link that is still valid could bring the blob back until then.
  call('ZADD', PREFIX .. 'trash', math.max(NOW, file.writable_until or 0), file.folder)
end
