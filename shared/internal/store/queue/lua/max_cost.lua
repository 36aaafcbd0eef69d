#!lua flags=allow-oom
-- Gives a job or a batch another max_cost.
-- In: tenant or '', the id, and the amount.
-- Out: ok, or a refusal and its detail.
local Batches = require('batches')
local Commit = require('commit')
local Payers = require('payers')
local Unfunded = require('unfunded')
local View = require('view')

local TENANT, ID = ARGV[2], ARGV[3]
local payer, bundle = (Batches.is_batch(ID) and Batches.visible or View.find)(ID, TENANT)
if payer then
  payer.max_cost = ARGV[4]
  Payers.save(payer)
  Unfunded.touch(ID)
end
Commit.all()
return bundle and { 'archived', bundle.id } or { payer and 'ok' or 'not_found' }
