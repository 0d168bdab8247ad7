-- Says whether this server has a lease's writes, or the write that ended the lease.
-- KEYS: job, finished job. ARGV: token, then its last confirmed commit or 'ended'. Returns ok or lost.
local key, finalKey = KEYS[1], KEYS[2]
local token, upTo = ARGV[1], ARGV[2]
unpackJob(key)
local holder, lastCommit, released = unpack(redis.pcall('HMGET', key, 'token', 'commit', 'released'))
if upTo ~= 'ended' then return holds(holder, token, lastCommit, upTo) and 'ok' or 'lost' end
local ended = released == token or redis.pcall('GETRANGE', finalKey, 0, #token - 1) == token
return ended and 'ok' or 'lost'
