-- Takes back the crash that was counted against a lease whose worker turns out to be alive.
-- KEYS: job. ARGV: token.
local job = redis.pcall('HMGET', KEYS[1], 'lost', 'crashes', 'strikes', 'alone')
if job[1] ~= ARGV[1] then return 0 end
redis.call('HDEL', KEYS[1], 'lost')
redis.call('HSET', KEYS[1], 'crashes', math.max((tonumber(job[2]) or 0) - 1, 0))
if job[4] == ARGV[1] then redis.call('HSET', KEYS[1], 'strikes', math.max((tonumber(job[3]) or 0) - 1, 0)) end
return 1
