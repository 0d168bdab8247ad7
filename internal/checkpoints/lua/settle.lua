-- Replaces an effect's intent with its outcome. The intent holds its owner's token, so no lease is needed.
-- KEYS: job. ARGV: field, intent, outcome.
if redis.pcall('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] then return 0 end
-- Deleting first lets the outcome in when Redis is full.
redis.call('HDEL', KEYS[1], ARGV[1])
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
return 1
