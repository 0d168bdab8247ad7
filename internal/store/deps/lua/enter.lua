-- Admits a call, or says when to ask again.
-- ARGV: token, per, lease, breaker's failures, concurrency, rate, the rate's period, a random share.
-- Returns 0, or the wait, which is negated if the provider is held or its breaker is open.
local lease, threshold, concurrency, rate, period, random =
  tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
if redis.call('ZSCORE', calls, token) then return 0 end
redis.call('ZREMRANGEBYSCORE', calls, '-inf', now) -- permits of workers that died
if not g.since then set('since', now) end

-- Callers that must wait are given times one gap apart, so that they come back as
-- a trickle and not as a herd. Past the longest line they are spread over it.
local function queue(from, gap)
  local longest, at = 300000, math.max(number('line'), from)
  -- Only the first few may wait in a worker's slot: the rest get a wait that frees it.
  if at - now > 4 * gap then at = math.max(at, now + FREES_SLOT) end
  if at - from > longest then
    at = from + longest * (0.5 + random / 2)
  else
    set('line', string.format('%.3f', at + gap))
  end
  keep(lease)
  return math.max(math.ceil(at - now), 1)
end

local trickle = 10
if redis.call('HEXISTS', holds, '') + redis.call('HEXISTS', holds, per) > 0 then return -queue(now + 1000, trickle) end

local open = number('open_until') > 0
if number('retry_at') > now then return (open and -1 or 1) * queue(number('retry_at'), trickle) end
if open and number('open_until') > now then return -queue(number('open_until'), trickle) end
if open and g.probe and redis.call('ZSCORE', calls, g.probe) then return -queue(now + 1000, trickle) end

-- A provider that has not proved itself lately gets few calls at once. Each success
-- allows one more, and the allowance doubles every second for the sake of slow calls.
local limit = concurrency > 0 and concurrency or math.huge
if threshold > 0 and not open then
  local window = (g.recovering and 2 or 16) * 2 ^ math.min(math.floor((now - number('since')) / 1000), 30) + number('successes')
  limit = math.min(limit, window)
end
if redis.call('ZCARD', calls) >= limit then
  -- Half the time in which a place should come free, so that none stays empty for long.
  local took = g.took and number('took') or now - number('since')
  local gap = math.max(took, 20) / limit / 2
  return queue(now + math.min(math.max(gap, 10), 5000), math.min(gap, 5000))
end

if rate > 0 then
  redis.call('ZREMRANGEBYSCORE', recent, '-inf', now - period)
  if redis.call('ZCARD', recent) >= rate then
    return queue(redis.call('ZRANGE', recent, 0, 0, 'WITHSCORES')[2] + period, period / rate)
  end
  redis.call('ZADD', recent, now, token)
  redis.call('PEXPIRE', recent, period)
end

if open then set('probe', token) end
redis.call('ZADD', calls, now + lease, token)
extend(calls, lease)
keep(lease)
return 0
