-- Notes how far a queue's consumer must come before a job's message can be called lost.
-- KEYS: job. ARGV: a sequence of the job stream. Returns 1.
if redis.pcall('HEXISTS', KEYS[1], 'status') == 1 then redis.call('HSET', KEYS[1], 'behind', ARGV[1]) end
return 1
