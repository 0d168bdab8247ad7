-- Reads a job in one instant. KEYS: job, finished job. ARGV: how many bytes of a final record are wanted, or 0
-- for all; then all, needed, waits, or named and the names of fields. Returns the final record, or fields and values.
local key, finalKey, part = KEYS[1], KEYS[2], ARGV[2]
if redis.call('EXISTS', finalKey) == 1 then return redis.call('GETRANGE', finalKey, 0, string.format('%d', ARGV[1] - 1)) end
unpackJob(key)
if part == 'all' then return redis.call('HGETALL', key) end
if part == 'named' then return readFields(key, {unpack(ARGV, 3)}) end
return readNeeded(key, part == 'waits')
