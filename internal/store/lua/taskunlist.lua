-- Drops a task's name, unless it has been listed again. KEYS: the list. ARGV: the name, and when it was listed.
if tonumber(redis.call('ZSCORE', KEYS[1], ARGV[1]) or '') ~= tonumber(ARGV[2]) then return 0 end
return redis.call('ZREM', KEYS[1], ARGV[1])
