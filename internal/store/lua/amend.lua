-- An operator's compare-and-set. Of two that race, one gets "changed".
-- KEYS: indexes, job, finished job, the indexes for searches. ARGV: the arguments named below, then a batch; see Amendment.
-- Returns ok, changed, late, unknown or newer; or {queue} if the job is in another queue than these indexes.
local key, finalKey, batchStart = KEYS[7], KEYS[8], 13
local id, token, wantedGeneration, moveName, expectedField, expectedValue, before, firstSweep, mayCreate, indexed, enqueued, labels =
  unpack(ARGV, 1, batchStart - 1)
wantedGeneration, before = tonumber(wantedGeneration), tonumber(before)

if redis.call('EXISTS', finalKey) == 1 then return 'changed' end
unpackJob(key)
local status, queue, generation, holder, amended, format =
  unpack(redis.call('HMGET', key, 'status', 'queue', 'generation', 'token', 'amended', 'format'))
generation = tonumber(generation) or 0
if amended == token then return 'ok' end
if (tonumber(format) or 0) > NEWEST_FORMAT then return 'newer' end

local exists = status and queue
if moveName == 'undo' then
  if redis.call('HEXISTS', key, UNDOES_FIELD) == 0 then
    moveName = 'cancel'
  elseif redis.call('HEXISTS', key, ENDING_FIELD) + redis.call('HEXISTS', key, UNDOING_FIELD) > 0 then
    return 'changed'
  end
end
local to = moves[moveName][exists and status or 'absent']
if exists then
  if not to or wantedGeneration >= 0 and wantedGeneration ~= generation then return 'changed' end
  if expectedField ~= '' and redis.call('HGET', key, expectedField) ~= expectedValue then return 'changed' end
  if before > 0 and now >= before then return 'late' end
  if queue ~= indexed then return {queue} end
else
  if not to or mayCreate ~= '1' then return 'unknown' end
  status, generation = false, math.max(wantedGeneration, 0)
  redis.call('HSET', key, 'format', NEWEST_FORMAT, 'graph', '', 'queue', indexed, 'token', '', 'due', 0)
  if enqueued ~= '' then addByTime(KEYS[9], enqueued, id) end
  addLabels(KEYS[10], KEYS[11], labels)
end

local leased = holder and holder ~= ''
redis.call('HSET', key, 'generation', generation + 1, 'amended', token)
if to == 'queued' and leased then
  redis.call('HSET', key, 'mail', 1) -- its worker learns of this when it lets go
  if moveName == 'undo' then redis.call('HSET', key, 'stop', holder) end
elseif to == 'queued' or to ~= status then -- a job that was queued already starts the sweep's backoff anew
  setStatus(key, id, status, to, now + firstSweep)
  if not leased then redis.call('HSET', key, 'due', 0) end
  redis.call('HDEL', key, 'sweeps', 'missing')
  if status == 'dead' then redis.call('HDEL', key, 'crashes', 'strikes', 'alone', 'lost') end
end
storeBatch(key, batchStart, #ARGV)
local needs = moveName == 'resume' and redis.call('HGET', key, 'needs')
for i = batchStart + ARGV[batchStart] + 1, #ARGV, 2 do
  needs = needs and not string.find(ARGV[i], '\n', 1, true) and needs .. '\n' .. ARGV[i]
end
if needs then redis.call('HSET', key, 'needs', needs) else redis.call('HDEL', key, 'needs', 'unread') end
return 'ok'
