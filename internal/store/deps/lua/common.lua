-- KEYS: the gate, its calls in flight (by expiry), its recent calls (by start),
-- the dependency's holds, the dependency's gates (by expiry). Times are milliseconds.
local gate, calls, recent, holds, gates = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local token, per = ARGV[1], ARGV[2]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local stored = redis.call('HGETALL', gate)
local g = {}
for i = 1, #stored, 2 do g[stored[i]] = stored[i + 1] end
local function number(field) return tonumber(g[field]) or 0 end
local function set(field, value)
  g[field] = value
  redis.call('HSET', gate, field, value)
end

local function extend(key, ms)
  if redis.call('PTTL', key) < ms then redis.call('PEXPIRE', key, ms) end
end

-- keep holds the gate until it has been idle for a while, and longer if it has seen trouble.
local function keep(lease)
  local idle = number('failures') > 0 and 600000 or 60000
  local ms = math.ceil(math.max(number('open_until'), number('retry_at'), number('line'), number('front'), now + lease) - now + idle)
  redis.call('PEXPIRE', gate, ms)
  redis.call('ZADD', gates, now + ms, per)
  redis.call('ZREMRANGEBYSCORE', gates, '-inf', now)
  extend(gates, ms)
end

