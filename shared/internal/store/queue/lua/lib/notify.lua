-- Callbacks, and alerts of failures and budgets. Each is a job of its own, made in the script
-- that gives cause for it, so that no crash can come between the two.
local Notify = ...
local Job = require('job')
local Life = require('life')
local Pins = require('pins')
local Record = require('record')

local QUEUE, TIMEOUT, MAX_ATTEMPTS, DEADLINE = 'webhook', '30000', '12', int(2 * DAY)
local ALERT_KIND, ALERT_TENANT = 'webhook.alert', 'sluice%3Aalerts'
local alerts_every

local function enqueue(id, kind, tenant, keep, optional, input)
  local policy = table.concat({ kind, QUEUE, tenant, '1', 'io', TIMEOUT, MAX_ATTEMPTS, int(keep), DEADLINE }, '|')
  local job = Job.draft(id, policy, optional)
  Record.write(job, 'request', '\n' .. cjson.encode(input))
  Life.begin(job)
end

function Notify.callback_id(id, number) return 'msg_' .. id .. '_' .. int(number) end

-- call_back announces that a job or a batch has ended.
function Notify.call_back(subject, state)
  subject.callbacks = (subject.callbacks or 0) + 1
  local id = Notify.callback_id(subject.id, subject.callbacks)
  Pins.add(subject.id, id)
  local optional = { files = { subject.id }, own_keep = subject.own_keep, own_scope = subject.own_scope, trace = subject.trace }
  optional.traced = subject.traced
  enqueue(id, 'webhook.callback', subject.tenant, subject.keep, optional, {
    url = subject.callback,
    own_scope = subject.own_scope or nil,
    subject = subject.id,
    state = state,
    finished = NOW,
    code = subject.code or nil,
    message = subject.message or nil,
  })
end

local function alert_interval()
  alerts_every = alerts_every or tonumber(call('HGET', KEYS[1], 'alerts_every')) or 0
  return alerts_every
end

local function alert(input)
  input.sent = NOW
  enqueue('alert_' .. int(NOW) .. '_' .. int(next_seq()), ALERT_KIND, ALERT_TENANT, DAY, {}, input)
end

-- budget_reached takes a period of spending.lua.
function Notify.budget_reached(tenant, totals, percent)
  if alert_interval() == 0 then return end
  alert({
    budget = { tenant = tenant, period = totals.name, percent = percent, spent = int(totals.cost), of = int(totals.budget), ends = totals.ends },
  })
end

function Notify.count_failure(job)
  if job.kind == ALERT_KIND or alert_interval() == 0 then return end
  call('HINCRBY', PREFIX .. 'alerts', job.queue .. ' ' .. job.code, 1)
  call('HSETNX', KEYS[1], 'alerts_since', NOW)
end

-- send_alert reports the failures counted so far. It gathers them briefly first,
-- since an outage's first failure is seldom alone.
function Notify.send_alert()
  local times = call('HMGET', KEYS[1], 'alerts_since', 'alerted_at')
  local since = tonumber(times[1])
  if not since then return end
  if NOW < since + math.min(alert_interval(), 5000) or NOW < (tonumber(times[2]) or 0) + alert_interval() then return end
  local counts, groups = call('HGETALL', PREFIX .. 'alerts'), {}
  for i = 1, #counts, 2 do
    local queue, code = string.match(counts[i], '^(%S+) (.*)$')
    groups[#groups + 1] = { queue = queue, code = code, count = tonumber(counts[i + 1]) }
  end
  call('DEL', PREFIX .. 'alerts')
  call('HDEL', KEYS[1], 'alerts_since')
  call('HSET', KEYS[1], 'alerted_at', NOW)
  if #groups > 0 then alert({ since = since, groups = groups }) end
end
