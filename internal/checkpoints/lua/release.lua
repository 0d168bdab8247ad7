-- Gives up the lease, and leaves the job queued, waiting, paused or dead.
-- KEYS: job. ARGV: prefix, id, token, status, due, sweep delay, the last confirmed commit, then a batch.
-- Returns lost, cancelled, or the status that it now has and the reply subjects, with spaces between.
local key, id, token, to, due = KEYS[1], ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[5])
local job = redis.pcall('HMGET', key, 'token', 'status', 'queue', 'mail', 'replies', 'released', 'commit')
if job[6] == token then return (job[1] == '' and job[2] or 'lost') .. ' ' .. (job[5] or '') end
if not (job[3] and holds(job[1], token, job[7], ARGV[7])) then return 'lost' end
if job[2] == 'cancelled' then return 'cancelled' end

-- An answer that came during the run has not been seen yet.
if job[4] and to ~= 'dead' then to, due = 'queued', 0 end
local score = due
if to == 'queued' then score = now + ARGV[6] end
if to == 'dead' then score, due = now, now end
if to == 'paused' and due == 0 then score = '+inf' end

move(key, id, job[3], job[2], to, score)
redis.call('HSET', key, 'token', '', 'due', due, 'released', token)
redis.call('HDEL', key, 'missing')
if to == 'paused' or to == 'dead' then redis.call('HDEL', key, 'seq', 'carrier') end -- the message is about to be acked
store(key, 8, #ARGV)
return to .. ' ' .. (job[5] or '')
