-- Changes a rollout. KEYS: its hash, the index of those that go on (by when one is free to take), that of all (by expiry).
-- ARGV: the arguments named below, then a batch. Returns lost, or ok and whoever has stopped it.
local key, active, all = KEYS[1], KEYS[2], KEYS[3]
local verb, id, token, span = unpack(ARGV, 1, 4)
local holder, released, stoppedBy = unpack(redis.call('HMGET', key, 'holder', 'released', 'stop'))
local releases = verb == 'rest' or verb == 'end'
local free = tonumber(redis.call('ZSCORE', active, id) or '')
local later = string.format('%d', now + span)

if verb == 'prepare' then -- its jobs come in parts, and expire unless it starts
  if holder then return 'ok' end
  storeBatch(key, 5, #ARGV)
  redis.call('PEXPIRE', key, span)
  return 'ok'
elseif released == token then
  return releases and 'ok' or 'lost'
elseif verb == 'stop' then
  if not free then return 'lost' end
  if not stoppedBy then redis.call('HSET', key, 'stop', token) end
  if holder == '' then redis.call('ZADD', active, now, id) end
  return 'ok'
elseif verb == 'start' and not holder then
  redis.call('ZADD', all, '+inf', id)
  redis.call('PEXPIRE', all, FOREVER)
  redis.call('ZREMRANGEBYSCORE', all, '-inf', now)
elseif verb == 'take' and holder ~= token then
  if not holder then redis.call('ZREM', active, id) end
  if not (holder and free) or holder ~= '' and free > now then return 'lost' end
elseif holder ~= token then
  return 'lost'
end

storeBatch(key, 5, #ARGV)
redis.call('HSET', key, 'holder', releases and '' or token, 'released', releases and token or '')
if verb == 'end' then
  redis.call('PEXPIRE', key, span)
  redis.call('ZADD', all, later, id)
  redis.call('ZREM', active, id)
  if redis.call('EXISTS', active) == 0 then redis.call('PEXPIRE', all, span) end
else
  redis.call('PEXPIRE', key, FOREVER)
  redis.call('ZADD', active, later, id)
end
return 'ok ' .. (stoppedBy or '')
