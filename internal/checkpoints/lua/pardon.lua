-- A worker that lost its lease says that it is alive, so the job is not charged a crash.
-- KEYS: job. ARGV: token.
local job = redis.pcall('HMGET', KEYS[1], 'lost', 'crashes', 'strikes', 'alone', 'token')
if job[5] == ARGV[1] then -- Redis lost commits, and nobody has taken over yet
  redis.call('HSET', KEYS[1], 'token', '')
  return 1
end
if job[1] ~= ARGV[1] then return 0 end
redis.call('HDEL', KEYS[1], 'lost')
redis.call('HSET', KEYS[1], 'crashes', math.max((tonumber(job[2]) or 0) - 1, 0))
if job[4] == ARGV[1] then redis.call('HSET', KEYS[1], 'strikes', math.max((tonumber(job[3]) or 0) - 1, 0)) end
return 1
