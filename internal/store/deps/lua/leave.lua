-- Returns a permit, and learns from how its call went.
-- ARGV: token, per, lease, breaker's failures, cooldown, verdict (up, down, none or unused), the
-- failure's class, Retry-After, the call's duration.
-- Returns 0, or how long to wait if the failure is put down to the outage. That is negated for a probe.
local lease, threshold, cooldown, verdict, class, retryAfter, took =
  tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6], ARGV[7], tonumber(ARGV[8]), tonumber(ARGV[9])
local open = number('open_until') > 0
local probe = open and g.probe == token

if verdict == 'unused' then
  redis.call('ZREM', calls, token)
  redis.call('ZREM', recent, token)
  return 0
end

-- Only the first run of this script finds the permit, so nothing is counted twice.
if redis.call('ZREM', calls, token) == 1 then
  set('took', math.ceil(g.took and (3 * number('took') + took) / 4 or took))
  if retryAfter > 0 then set('retry_at', math.max(number('retry_at'), now + retryAfter)) end
  if verdict == 'up' and probe then
    redis.call('HDEL', gate, 'open_until', 'probe', 'class', 'line')
    set('failures', 0) set('successes', 0) set('since', now) set('recovering', 1)
  elseif verdict == 'up' and not open then
    set('failures', 0) set('successes', number('successes') + 1)
  elseif verdict == 'down' and (threshold > 0 or open) then
    set('failures', number('failures') + 1) set('class', class)
    if probe or not open and number('failures') >= threshold then set('open_until', now + cooldown) end
  end
  keep(lease)
end

-- The failures that opened the breaker were their jobs' own. Those that follow are not.
if open and verdict == 'down' then
  return (probe and -1 or 1) * (math.max(number('open_until'), number('retry_at'), now + FREES_SLOT) - now)
end
return 0
