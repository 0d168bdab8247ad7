-- Replaces an effect's intent with its outcome. The intent holds its owner's token, so no lease is needed.
-- KEYS: job. Returns 1 if it did, or 0.
local key = KEYS[1]
local field, intent, outcome = unpack(ARGV)
unpackJob(key)
if redis.pcall('HGET', key, field) ~= intent then return 0 end
redis.call('HSET', key, field, outcome)
return 1
