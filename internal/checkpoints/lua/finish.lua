-- Replaces a job with its final record, which expires.
-- KEYS: job, finished job. ARGV: prefix, id, token, status, retention, the token and the record.
-- Returns lost, cancelled, or ok and the reply subjects, with spaces between.
local id, token, to = ARGV[2], ARGV[3], ARGV[4]
local job = redis.pcall('HMGET', KEYS[1], 'token', 'status', 'queue', 'replies')
-- The final record is whole, so it is right even if Redis has lost commits.
if not (job[3] and holds(job[1], token, 0, 0)) then
  return redis.pcall('GETRANGE', KEYS[2], 0, #token - 1) == token and 'ok' or 'lost'
end
if job[2] == 'cancelled' and to ~= 'cancelled' then return 'cancelled' end

-- Deleting first lets a job finish, and free its memory, when Redis is full.
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[2], ARGV[6], 'PX', ARGV[5])
redis.call('ZREM', index(job[3], job[2] or 'running'), id)
local finished = prefix .. 'finished:' .. job[3] .. ':' .. to
redis.call('ZADD', finished, now + ARGV[5], id)
-- The sweep prunes this index, but a queue may lose its last worker.
if redis.call('PTTL', finished) < tonumber(ARGV[5]) then redis.call('PEXPIRE', finished, ARGV[5]) end
return 'ok ' .. (job[4] or '')
