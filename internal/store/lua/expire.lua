-- The sweep prunes the indexes by time and of labels, but a namespace may lose its last worker. So each
-- of them expires with the last of its jobs, once all have finished. Whatever adds a job takes that back.

-- KEYS[1] to KEYS[9] must be the queue's indexes by status.
local function expireByTime(key)
  if redis.call('EXISTS', unpack(KEYS, 1, 6)) > 0 then return end
  local longest = 1
  for i = 7, 9 do longest = math.max(longest, redis.call('PTTL', KEYS[i])) end
  redis.call('PEXPIRE', key, string.format('%d', longest))
end

local function expireLabels(key, expiries)
  local count, life = redis.call('ZCARD', expiries), FOREVER
  if count > 0 and count == redis.call('ZCARD', key) then
    local time, last = redis.call('TIME'), redis.call('ZRANGE', expiries, -1, -1, 'WITHSCORES')[2]
    life = string.format('%d', math.max(last - time[1] * 1000 - math.floor(time[2] / 1000), 1))
  end
  redis.call('PEXPIRE', key, life)
  redis.call('PEXPIRE', expiries, life)
end

