-- The claim of a new job that may run now, which is most claims, for a party of jobs.
-- KEYS: each job and its finished job. ARGV: prefix, queue, lease, graph, then eight for each job.
-- Returns now for each job that it created, and 0 for one that claim.lua must judge.
local queue, due, graph = ARGV[2], string.format('%d', now + ARGV[3]), ARGV[4]
local replies, running = {}, {}
for i = 1, #KEYS / 2 do
  local key = KEYS[2 * i - 1]
  local id, token, version, seq, carrier, meta, input, replyTo = unpack(ARGV, 8 * i - 3, 8 * i + 4)
  replies[i] = 0
  if redis.call('EXISTS', key, KEYS[2 * i]) == 0 then
    redis.call('HSET', key, 'format', 'FORMAT', 'graph', graph, 'queue', queue, 'status', 'running', 'due', due,
      'token', token, 'seq', seq, 'carrier', carrier, 'version', version, 'meta', meta, 'input', input)
    if replyTo ~= '' then redis.call('HSET', key, 'replies', replyTo) end
    replies[i], running[#running + 1], running[#running + 2] = now, due, id
  end
end
if #running > 0 then redis.call('ZADD', index(queue, 'running'), unpack(running)) end
return replies
