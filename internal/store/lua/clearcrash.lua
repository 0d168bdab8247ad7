-- A worker that lost its lease says that it is alive, so the job is not charged a crash.
-- KEYS: job. Returns 1 if that changed anything, or 0.
local key, token = KEYS[1], ARGV[1]
unpackJob(key)
local lost, crashes, crashesAlone, alone, holder = unpack(redis.pcall('HMGET', key, 'lost', 'crashes', 'strikes', 'alone', 'token'))
if holder == token then -- Redis lost commits, and nobody has taken over yet
  redis.call('HSET', key, 'token', '')
  redis.call('HDEL', key, 'needs', 'unread')
  return 1
end
if lost ~= token then return 0 end
redis.call('HDEL', key, 'lost')
redis.call('HSET', key, 'crashes', math.max((tonumber(crashes) or 0) - 1, 0))
if alone == token then redis.call('HSET', key, 'strikes', math.max((tonumber(crashesAlone) or 0) - 1, 0)) end
return 1
