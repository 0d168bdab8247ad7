-- Makes a queue's index by time agree with its indexes by status, for some jobs.
-- KEYS: the nine indexes by status, the index by time. ARGV: each job's id and time, or '' if that is not known.
-- Returns how many more entries the indexes by status have. With no ARGV it writes nothing.
local byTime = KEYS[10]
for i = 1, #ARGV, 2 do
  if not listed(ARGV[i]) then
    redis.call('ZREM', byTime, ARGV[i])
  elseif ARGV[i + 1] ~= '' then
    redis.call('ZADD', byTime, ARGV[i + 1], ARGV[i])
    redis.call('PEXPIRE', byTime, FOREVER)
  end
end
if #ARGV > 0 then expireByTime(byTime) end
local excess = -redis.call('ZCARD', byTime)
for i = 1, 9 do excess = excess + redis.call('ZCARD', KEYS[i]) end
return excess
