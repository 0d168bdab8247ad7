-- Finds one shard's and queue's jobs that are overdue and unleased, and puts off the
-- next look at each, for longer every time. It also prunes the finished indexes.
-- KEYS: any key of the shard. ARGV: prefix, then the arguments named below.
-- A horizon other than 0 also finds the queued jobs whose next look is further off than that.
-- A limit of 0 changes no job and returns one entry if there is any to find.
-- Returns {id, ack subject, times swept, ...}.
local queue, grace, firstDelay, longestDelay, limit, horizon = unpack(ARGV, 2)
limit, horizon = tonumber(limit), tonumber(horizon)
local found = {}

for _, status in ipairs({'succeeded', 'cancelled', 'discarded'}) do
  redis.call('ZREMRANGEBYSCORE', prefix .. 'finished:' .. queue .. ':' .. status, '-inf', now)
end

-- JetStream redelivers running and waiting jobs by itself, and gets a grace to do so.
local ranges = {
  {'queued', '-inf', now}, {'running', '-inf', now - grace}, {'waiting', '-inf', now - grace},
  {'paused', '-inf', now}, {'cancelled', '-inf', now},
}
if horizon ~= 0 then table.insert(ranges, 1, {'queued', now + horizon + 1, '+inf'}) end

for _, range in ipairs(ranges) do
  local from, earliest, latest = unpack(range)
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', index(queue, from), earliest, latest, 'LIMIT', 0, math.max(limit, 1))) do
    if limit == 0 then return {id, '', 0} end
    local key = prefix .. 'job:' .. id
    local status, ackSubject, sweeps, jobsQueue = unpack(redis.pcall('HMGET', key, 'status', 'carrier', 'sweeps', 'queue'))
    local to = status and jobsQueue == queue and after(moves.sweep, status)
    redis.call('ZREM', index(queue, from), id)
    if to then
      sweeps = (tonumber(sweeps) or 0) + 1
      setStatus(key, id, queue, status, to, now + math.min(firstDelay * 2 ^ math.min(sweeps - 1, 20), tonumber(longestDelay)))
      redis.call('HSET', key, 'sweeps', sweeps)
      found[#found + 1], found[#found + 2], found[#found + 3] = id, ackSubject or '', sweeps
    end
  end
end
return found
