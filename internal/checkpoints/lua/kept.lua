-- Says whether this server has a lease's writes, or the write that ended the lease.
-- KEYS: job, finished job. ARGV: token, then its last confirmed commit or 'ended'. Returns ok or lost.
local token = ARGV[1]
local job = redis.pcall('HMGET', KEYS[1], 'token', 'commit', 'released')
local ended = job[3] == token or redis.pcall('GETRANGE', KEYS[2], 0, #token - 1) == token
if ARGV[2] == 'ended' then return ended and 'ok' or 'lost' end
return holds(job[1], token, job[2], ARGV[2]) and 'ok' or 'lost'
