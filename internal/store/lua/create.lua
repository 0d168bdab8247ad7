-- The claim of a new job that may run now, which is most claims, for a group of jobs.
-- KEYS: indexes, those for searches, then each job and its finished job.
-- ARGV: queue, the lease's length, graph, then ten for each job.
-- Returns now for each job that it created, and 0 for one that claim.lua must judge.
local queue, length, graph = unpack(ARGV, 1, 3)
local status, due = moves.start.absent, string.format('%d', now + length)
local replies, created, times = {}, {}, {}
for i = 1, (#KEYS - 9) / 2 do
  local key, finalKey = KEYS[2 * i + 8], KEYS[2 * i + 9]
  local id, token, version, seq, ackSubject, meta, input, replyTo, enqueued, labels = unpack(ARGV, 10 * i - 6, 10 * i + 3)
  replies[i] = 0
  if not full and redis.call('EXISTS', key, finalKey) == 0 then
    redis.call('HSET', key, 'format', 'NEWEST_FORMAT', 'graph', graph, 'queue', queue, 'status', status, 'due', due,
      'token', token, 'seq', seq, 'carrier', ackSubject, 'version', version, 'meta', meta, 'input', input)
    if replyTo ~= '' then redis.call('HSET', key, 'replies', replyTo) end
    replies[i], created[#created + 1], created[#created + 2] = now, due, id
    times[#times + 1], times[#times + 2] = enqueued, id
    addLabels(KEYS[8], KEYS[9], labels)
  end
end
if #created > 0 then
  redis.call('ZADD', index[status], unpack(created))
  addByTime(KEYS[7], unpack(times))
end
return replies
