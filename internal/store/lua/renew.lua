-- Extends leases. One that has run out is still good if nobody took the job.
-- KEYS: jobs of one shard. ARGV: prefix, the lease's length, then each job's id and token.
-- Returns ok, lost or cancelled for each.
local length = ARGV[2]
local due, results = now + length, {}
for i, key in ipairs(KEYS) do
  local id, token = unpack(ARGV, 2 * i + 1, 2 * i + 2)
  local holder, status, queue = unpack(redis.pcall('HMGET', key, 'token', 'status', 'queue'))
  local to = after(moves.renew, status)
  if not (queue and to and holds(holder, token, 0, 0)) then
    results[i] = 'lost'
  else
    -- ZREM first: it frees memory, so Redis lets the rest through even when it is full.
    redis.call('ZREM', index(queue, status or to), id)
    redis.call('HSET', key, 'due', due, 'status', to)
    redis.call('ZADD', index(queue, to), due, id)
    results[i] = to == 'running' and 'ok' or 'cancelled'
  end
end
return results
