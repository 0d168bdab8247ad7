-- Admits a call, or says when to ask again.
-- ARGV: token, per, lease, breaker's failures, concurrency, rate, the rate's period, a random share,
-- the job's count of failed probes, 1 if the caller has waited its turn in the line for the rate.
-- Returns 0, or the wait, which is negated if the provider is held or its breaker is open, and in a list if it is a place in that line.
local lease, threshold, concurrency, rate, period, random =
  tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])
local probes, inLine = tonumber(ARGV[9]), ARGV[10] == '1'
if redis.call('ZSCORE', calls, token) then return 0 end
redis.call('ZREMRANGEBYSCORE', calls, '-inf', now) -- permits of workers that died
if not g.since then set('since', now) end

-- Callers that must wait are given times one gap apart, so that they come back as
-- a trickle and not as a herd. Past the longest line they are spread over it, and have no place.
local placed
local function queue(from, gap, line)
  line = line or 'line'
  local longest, at = 300000, math.max(number(line), from)
  -- Only the first few may wait in a worker's slot: the rest get a wait that frees it.
  if at - now > 4 * gap then at = math.max(at, now + FREES_SLOT) end
  placed = at - from <= longest
  if placed then
    set(line, string.format('%.3f', at + gap))
  else
    at = from + longest * (0.5 + random / 2)
  end
  keep(lease)
  return math.max(math.ceil(at - now), 1)
end

local trickle = 10
if redis.call('HEXISTS', holds, '') + redis.call('HEXISTS', holds, per) > 0 then return -queue(now + 1000, trickle) end

local open = number('open_until') > 0

-- A failed probe spends one of its job's retries, so jobs take turns. The field turn:N says when the
-- last of the waiting jobs with N failed probes comes back, and until then none with more may probe.
local function waitForTurn(from)
  local wait, field = queue(from, trickle), 'turn:' .. probes
  set(field, math.max(number(field), now + wait))
  return -wait
end
local function othersFirst()
  local lateness, found = 1000, false -- that a job is allowed
  for field, back in pairs(g) do
    local theirs = tonumber(string.match(field, '^turn:(%d+)$') or '')
    if theirs and tonumber(back) + lateness < now then
      redis.call('HDEL', gate, field)
    elseif theirs and theirs < probes then
      found = true
    end
  end
  return found
end

if not open and number('retry_at') > now then return queue(number('retry_at'), trickle) end
if open then
  local shut = math.max(number('retry_at'), number('open_until'))
  if shut > now then return waitForTurn(shut) end
  if g.probe and redis.call('ZSCORE', calls, g.probe) or othersFirst() then return waitForTurn(now + 1000) end
end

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
    -- Whoever comes at its time is often a moment early, since the call before it was a moment late. It stays at the front.
    local wait = queue(redis.call('ZRANGE', recent, 0, 0, 'WITHSCORES')[2] + period, period / rate, inLine and 'front')
    return placed and {wait} or wait
  end
  redis.call('ZADD', recent, now, token)
  redis.call('PEXPIRE', recent, period)
end

if open then set('probe', token) end
redis.call('ZADD', calls, now + lease, token)
extend(calls, lease)
keep(lease)
return 0
