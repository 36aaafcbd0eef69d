-- What calls cost. A price is in trillionths of a dollar a token, and an amount in whole billionths, which add up
-- exactly to nine million dollars. Amounts are stored as text, since JSON would keep only 14 digits.
local Prices = ...
local Fields = require('fields')

local PRICE = Fields.declare({ input = false, cached_input = false, output = false, max_output = false })
local KEY, MOST, loaded = PREFIX .. 'prices', 1e15, {}

local function price_of(queue, model)
  local name = queue .. ' ' .. model
  if loaded[name] == nil then
    local found = namespace.has_prices and call('HMGET', KEY, name, queue .. ' *') or {}
    loaded[name] = Fields.decode(found[1] or found[2], PRICE)
  end
  return loaded[name]
end

-- A share is that of the price which a call pays in a provider's batch.
local function amount(trillionths, share) return math.min(math.floor(trillionths * (share or 1) / 1000 + 0.5), MOST) end

-- cost gives false where the price is unknown.
function Prices.cost(queue, usage, share)
  local price, cached = namespace.has_prices and price_of(queue, usage.model), usage.cached or 0
  if not price or usage.completion > 0 and not price.output then return false end
  return amount((usage.prompt - cached) * price.input + cached * price.cached_input + usage.completion * (price.output or 0), share)
end

-- model_of gives the name that a job sends at a step of its route, which is by default its present one.
function Prices.model_of(job, step)
  step = step or job.route and job.route[job.step or 1]
  return step and step.model or job.model or 'unknown'
end

-- most gives the most that a job's call there can cost. If that is unknown it gives a guess, and the reason.
function Prices.most(job, step, share)
  local price, prompt = price_of(step and step.queue or job.queue, Prices.model_of(job, step)), job.prompt or job.tokens
  local answer, doubt = job.tokens - prompt, nil
  if not price or answer > 0 and not price.output then return 0, 'no_price' end
  if job.open_answers and price.max_output then
    answer = job.open_answers * price.max_output
  elseif job.open_answers and price.output ~= 0 then
    doubt = 'no_output_limit'
  end
  return amount(prompt * math.max(price.input, price.cached_input) + answer * (price.output or 0), share), doubt
end

-- configure takes the digest of the prices, or '' for none, and pairs of a provider's model and its price as JSON.
function Prices.configure(digest, prices)
  call('HSET', KEYS[1], 'prices', digest)
  call('UNLINK', KEY)
  call_with('HSET', KEY, cjson.decode(prices))
end
