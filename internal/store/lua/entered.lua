-- Notes the sequence of a dead letter that was stored after its job died.
-- KEYS: job. Returns 1, or 0 if an operator has changed the job meanwhile.
local key, generation, entry = KEYS[1], ARGV[1], ARGV[2]
local status, current = unpack(redis.pcall('HMGET', key, 'status', 'generation'))
if status ~= 'dead' or (current or '0') ~= generation then return 0 end
redis.call('HSET', key, 'entry', entry)
return 1
