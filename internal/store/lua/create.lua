-- The claim of a small new job that may run now, which is most claims, for a group of jobs. It stores them packed.
-- With a length of -1 it admits them: they wait, and their first entries are named after no token.
-- KEYS: the index of running or of waiting jobs, those for searches, then each job and its finished job.
-- ARGV: queue, the lease's length, then six for each job; one that is admitted has its admission for a token.
-- Returns now for each job that it created, and 0 for one that claim.lua must judge.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local queue, status, due = ARGV[1], moves.start.absent, string.format('%d', now + ARGV[2])
local score, admits = due, ARGV[2] == '-1'
if admits then status, due, score = moves.admit.absent, '0', '+inf' end
local replies, created, times, n = {}, {}, {}, 0
for i = 1, (#KEYS - 4) / 2 do
  local key, finalKey = KEYS[2 * i + 3], KEYS[2 * i + 4]
  local id, token, entry, enqueued, replyTo, labels = unpack(ARGV, 6 * i - 3, 6 * i + 2)
  replies[i] = 0
  if not full and redis.call('EXISTS', key, finalKey) == 0 then
    if admits then
      redis.call('HSET', key, '0', entry, 'format', 'NEWEST_FORMAT', 'queue', queue, 'status', status, 'due', due, 'token', '', 'admission', token)
    else
      redis.call('HSET', key, token .. '0', entry, 'format', 'NEWEST_FORMAT', 'queue', queue, 'status', status, 'due', due, 'token', token)
    end
    if replyTo ~= '' then redis.call('HSET', key, 'replies', replyTo) end
    replies[i], created[n + 1], created[n + 2], times[n + 1], times[n + 2], n = now, score, id, enqueued, id, n + 2
    addLabels(KEYS[3], KEYS[4], labels)
  end
end
if n > 0 then
  redis.call('ZADD', KEYS[1], unpack(created))
  addByTime(KEYS[2], unpack(times))
end
return replies
