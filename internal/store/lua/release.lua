-- Gives up the lease, and leaves the job queued, waiting, paused or dead.
-- KEYS: indexes, job. ARGV: the arguments named below, then a batch.
-- Returns lost, cancelled, or the status that it now has and the reply subjects, with spaces between.
local key, batchStart = KEYS[7], 7
local id, token, moveName, due, firstSweep, confirmed = unpack(ARGV, 1, batchStart - 1)
unpackJob(key)
local holder, status, queue, answered, subjects, released, lastCommit, stop =
  unpack(redis.pcall('HMGET', key, 'token', 'status', 'queue', 'mail', 'replies', 'released', 'commit', 'stop'))
subjects, due = subjects or '', tonumber(due)

if released == token then return (holder == '' and status or 'lost') .. ' ' .. subjects end
if not (queue and holds(holder, token, lastCommit, confirmed)) then return 'lost' end
if stop == token and moveName ~= 'handBack' then return 'cancelled' end
-- An answer that came during the run has not been seen yet.
if answered and moveName ~= 'deadLetter' then moveName, due = 'handBack', 0 end
local to = after(moves[moveName], status)
if not to then return refusal(status) end

local score = due
if to == 'queued' then score = now + firstSweep end
if to == 'dead' then score, due = now, now end
local parks = to == 'paused' or moveName == 'park'
if parks and due == 0 then score = '+inf' end

setStatus(key, id, status, to, score)
redis.call('HSET', key, 'token', '', 'due', due, 'released', token)
if parks or to == 'dead' then redis.call('HDEL', key, 'seq', 'carrier') end -- the message is about to be acked
redis.call('HDEL', key, 'missing', 'needs', 'unread')
storeBatch(key, batchStart, #ARGV)
if answered then redis.call('HDEL', key, 'needs', 'unread') end -- the list lacks that answer
return to .. ' ' .. subjects
