-- Extends leases. One that has run out is still good if nobody took the job.
-- KEYS: jobs of one shard. ARGV: prefix, lease, then each job's id and token.
-- Returns ok, lost or cancelled for each.
local due, results = now + ARGV[2], {}
for i, key in ipairs(KEYS) do
  local id = ARGV[1 + 2 * i]
  local job = redis.pcall('HMGET', key, 'token', 'status', 'queue')
  if not (job[3] and holds(job[1], ARGV[2 + 2 * i], 0, 0)) then
    results[i] = 'lost'
  else
    -- ZREM first: it frees memory, so Redis lets the rest through even when it is full.
    redis.call('ZREM', index(job[3], job[2] or 'running'), id)
    local ending = job[2] == 'cancelled' or job[2] == 'discarded'
    local status = ending and job[2] or 'running'
    redis.call('HSET', key, 'due', due, 'status', status)
    redis.call('ZADD', index(job[3], status), due, id)
    results[i] = ending and 'cancelled' or 'ok'
  end
end
return results
