-- Stores a batch under the lease.
-- KEYS: job. ARGV: token, the commit's number, 1 for progress, the last confirmed commit, then the batch.
-- Returns ok, lost or cancelled.
local job = redis.pcall('HMGET', KEYS[1], 'token', 'status', 'commit', 'crashes')
if not holds(job[1], ARGV[1], job[3], ARGV[4]) then return 'lost' end
if job[2] == 'cancelled' then return 'cancelled' end
-- A copy that was stuck in the network must not undo later commits.
if (tonumber(job[3]) or 0) >= tonumber(ARGV[2]) then return 'ok' end
-- Over maxmemory, Redis refuses a script only at its first write, so that one must grow.
if ARGV[5] ~= '0' then redis.call('HSET', KEYS[1], 'token', ARGV[1]) end
store(KEYS[1], 5)
if job[4] and ARGV[3] == '1' then redis.call('HDEL', KEYS[1], 'crashes', 'strikes', 'alone', 'lost') end
return 'ok'
