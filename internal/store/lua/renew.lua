-- Extends leases. One that has run out is still good if nobody took the job.
-- KEYS: indexes, then jobs of that shard and queue. ARGV: the lease's length, then each job's id and token.
-- Returns ok, lost or cancelled for each.
local due, results = now + ARGV[1], {}
for i = 1, #KEYS - 6 do
  local key, id, token = KEYS[i + 6], ARGV[2 * i], ARGV[2 * i + 1]
  local holder, status, queue, stop = unpack(redis.pcall('HMGET', key, 'token', 'status', 'queue', 'stop'))
  local to = after(moves.renew, status)
  if not (queue and to and holds(holder, token, 0, 0)) then
    results[i] = 'lost'
  else
    redis.call('HSET', key, 'due', due)
    setStatus(key, id, status, to, due)
    results[i] = to == 'running' and stop ~= token and 'ok' or 'cancelled'
  end
end
return results
