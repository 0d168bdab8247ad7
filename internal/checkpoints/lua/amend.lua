-- An operator's compare-and-set. Of two that race, one gets "changed".
-- KEYS: job, finished job. ARGV: prefix, id, token, generation (-1 for any), the statuses allowed,
-- the new status or '', a field and the value it must have, a time that must not have come,
-- sweep delay, 1 to create the job, its queue, then a batch.
-- Returns ok, changed, late, unknown or newer.
local key, id, token, generation, allowed, to = KEYS[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), ARGV[5], ARGV[6]
local before, score = tonumber(ARGV[9]), now + ARGV[10]
if redis.call('EXISTS', KEYS[2]) == 1 then return 'changed' end
local job = redis.call('HMGET', key, 'status', 'queue', 'generation', 'token', 'amended', 'format')
local status, queue, current = job[1], job[2], tonumber(job[3]) or 0
if job[5] == token then return 'ok' end
if (tonumber(job[6]) or 0) > FORMAT then return 'newer' end

if not (status and queue) then
  if ARGV[11] ~= '1' then return 'unknown' end
  status, queue, current = false, ARGV[12], math.max(generation, 0)
  redis.call('HSET', key, 'format', FORMAT, 'graph', '', 'queue', queue, 'token', '', 'due', 0)
else
  if generation >= 0 and generation ~= current or not string.find(allowed, status, 1, true) then return 'changed' end
  if ARGV[7] ~= '' and redis.call('HGET', key, ARGV[7]) ~= ARGV[8] then return 'changed' end
  if before > 0 and now >= before then return 'late' end
end

local leased = job[4] and job[4] ~= ''
redis.call('HSET', key, 'generation', current + 1, 'amended', token)
if to == 'queued' and leased then
  redis.call('HSET', key, 'mail', 1) -- its worker learns of this when it lets go
elseif to ~= '' then
  move(key, id, queue, status, to, score)
  if not leased then redis.call('HSET', key, 'due', 0) end
  redis.call('HDEL', key, 'sweeps', 'missing')
  if status == 'dead' then redis.call('HDEL', key, 'crashes', 'strikes', 'alone', 'lost') end
end
store(key, 13, #ARGV)
return 'ok'
