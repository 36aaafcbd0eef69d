-- What holds a queue's jobs, for its status. It asks a few jobs why they wait, so its cost does not grow with the backlog.
local Holds = ...
local Backoffs = require('backoffs')
local Index = require('index')
local Life = require('life')
local Quotas = require('quotas')
local Record = require('record')
local Unfunded = require('unfunded')
local Waiting = require('waiting')

local TENANTS_SEEN = 20
local aside, unfunded

-- first_of gives the first id in each of an index's sections.
local function first_of(ids, index, sections)
  for _, section in ipairs(sections) do
    append(ids, Index.first(index, Index.bounds(section), 1)[1])
  end
end

-- The jobs of a tenant that is out of tokens or money may stand anywhere among the others.
local function candidates(name, tenant)
  local ids = call('ZRANGE', Backoffs.key(name, tenant), 0, 0)
  first_of(ids, tenant == '' and Index.of_queue(name) or Index.of_tenant(name, tenant), { 0, 1, 2, Index.SECTIONS.held, Index.SECTIONS.suspended })
  aside = aside or tenant == '' and Quotas.longest_aside(TENANTS_SEEN) or {}
  for _, held in ipairs(aside[name] or {}) do
    first_of(ids, Index.of_tenant(name, held), { 0, 1, 2, Index.SECTIONS.held })
  end
  unfunded = unfunded or Unfunded.some_jobs(tenant, TENANTS_SEEN)
  for _, id in ipairs(unfunded) do
    append(ids, id)
  end
  return ids
end

-- of gives for each hold its reason, when that ends, its limit, and its tenant if it is a tenant's own.
function Holds.of(name, tenant)
  local ids, holds, seen = candidates(name, tenant), {}, { dispatch = true }
  Record.preload(ids)
  for _, id in ipairs(ids) do
    local job = Record.load(id)
    if job and job.queue == name and job.stage ~= 'running' and not Life.FINAL[job.stage] then
      local reason, ends = Waiting.of_job(job)
      local own = (reason == 'tenant_limit' or reason == 'budget') and job.tenant or ''
      if reason and not seen[reason .. own] then
        append(holds, { reason, ends or 0, reason == 'tenant_limit' and Quotas.limit_reached(name, own) or '', own })
        seen[reason .. own] = true
      end
    end
  end
  return holds
end
