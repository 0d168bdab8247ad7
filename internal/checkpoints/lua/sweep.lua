-- Finds one shard's and queue's jobs that are overdue and unleased, and puts off the
-- next look at each, for longer every time. It also prunes the finished indexes.
-- KEYS: any key of the shard. ARGV: prefix, queue, grace, first delay, longest delay, limit, horizon.
-- A horizon other than 0 also finds the queued jobs whose next look is further off than that.
-- A limit of 0 changes no job and returns one entry if there is any to find.
-- Returns {id, carrier, times swept, ...}.
local queue, grace, limit, found = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[6]), {}

for _, status in ipairs({'succeeded', 'cancelled', 'discarded'}) do
  redis.call('ZREMRANGEBYSCORE', prefix .. 'finished:' .. queue .. ':' .. status, '-inf', now)
end

-- JetStream redelivers running and waiting jobs by itself, and gets a grace to do so.
local ranges = {
  {'queued', '-inf', now}, {'running', '-inf', now - grace}, {'waiting', '-inf', now - grace},
  {'paused', '-inf', now}, {'cancelled', '-inf', now},
}
if ARGV[7] ~= '0' then table.insert(ranges, 1, {'queued', now + ARGV[7] + 1, '+inf'}) end

for _, range in ipairs(ranges) do
  local from = range[1]
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', index(queue, from), range[2], range[3], 'LIMIT', 0, math.max(limit, 1))) do
    if limit == 0 then return {id, '', 0} end
    local key = prefix .. 'job:' .. id
    local job = redis.pcall('HMGET', key, 'status', 'carrier', 'sweeps', 'queue')
    redis.call('ZREM', index(queue, from), id)
    if job[1] and job[4] == queue and job[1] ~= 'dead' then
      local sweeps = (tonumber(job[3]) or 0) + 1
      local to = from == 'cancelled' and job[1] or 'queued'
      move(key, id, queue, job[1], to, now + math.min(ARGV[4] * 2 ^ math.min(sweeps - 1, 20), tonumber(ARGV[5])))
      redis.call('HSET', key, 'sweeps', sweeps)
      found[#found + 1], found[#found + 2], found[#found + 3] = id, job[2] or '', sweeps
    end
  end
end
return found
