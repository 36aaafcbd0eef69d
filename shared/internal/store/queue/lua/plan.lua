#!lua flags=allow-oom
-- Reads a tenant's plan and spending, after changing them if asked.
-- In: tenant; get, put, forget or erase; and for put the plan as JSON. forget drops the usage of a tenant
--   whose jobs are gone. erase also drops its plan, and the totals that count against that.
-- Out: the plan or '', its quota in force, what it has spent today and this month, and what it has reserved.
local Commit = require('commit')
local Plans = require('plans')
local Quotas = require('quotas')
local Spending = require('spending')
local Unfunded = require('unfunded')
local Usage = require('usage')

local TENANT, ACTION = ARGV[2], ARGV[3]

if ACTION == 'put' then
  local before = Plans.of(TENANT)
  Plans.put(TENANT, ARGV[4])
  Spending.hear_of_plan(TENANT, before)
  Quotas.hear_of_plan(TENANT)
  Unfunded.touch(Unfunded.of_tenant(TENANT))
elseif ACTION ~= 'get' then
  -- Calls that have just been cancelled are paid for now, or they would bring its usage back.
  Usage.estimate_bills_of(TENANT)
  Commit.all()
  Usage.erase(TENANT, ACTION == 'erase')
  call('ZREM', PREFIX .. 'tenants', TENANT)
end
if ACTION == 'erase' then
  call('DEL', Plans.key(TENANT))
  Spending.erase(TENANT)
end
Commit.all()
local day, month = unpack(Spending.periods(TENANT))
return { call('GET', Plans.key(TENANT)) or '', int(Quotas.of(TENANT)), int(day.cost), int(month.cost), int(month.reserved) }
