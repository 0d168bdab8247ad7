-- Decides what a delivered message means, and takes the lease if the job should run.
-- KEYS: indexes, job, finished job, the index of jobs that were cancelled unseen, the indexes for searches.
-- ARGV: the arguments named below; seq is 0 for a claim with no message, and turn is the stamp of its ticket.
-- admission is set if the job is to be admitted, and length is -1 if the caller wants no lease. Returns {verdict, now, detail, size}; see Verdict.
local key, finalKey, unseen = KEYS[7], KEYS[8], KEYS[9]
local id, token, length, graph, queue, seq, ackSubject, version, meta, input, notBefore, staleFrom, replyTo, takeOver, enqueued, labels,
  admission, turn, passedOver = unpack(ARGV)
notBefore, staleFrom, takeOver = tonumber(notBefore), tonumber(staleFrom), takeOver == '1'
local leaseEnd = now + length

local function create(status, due, holder)
  redis.call('HSET', key, 'format', NEWEST_FORMAT, 'graph', graph, 'queue', queue, 'status', status, 'due', due,
    'token', holder, 'seq', seq, 'carrier', ackSubject, 'version', version, 'meta', meta, 'input', input)
  if replyTo ~= '' then redis.call('HSET', key, 'replies', replyTo) end
  redis.call('ZADD', index[status], due, id)
  addByTime(KEYS[10], enqueued, id)
  addLabels(KEYS[11], KEYS[12], labels)
end

-- A large job is read once its worker has the memory. The reply then has its size, and only its own fields.
local function claimed()
  local fields, size = readNeeded(key), 0
  for i = 2, #fields, 2 do size = size + #fields[i] end
  if size <= LARGE_JOB then return {'claimed', now, fields} end
  return {'claimed', now, readFields(key, {JOB_FIELDS}), size}
end

-- admitted returns the job's own fields, and whether it has begun.
local function admitted()
  return {'admitted', now, readFields(key, {JOB_FIELDS}), redis.call('HEXISTS', key, CURSOR_FIELD)}
end

-- The sweep has nothing to look for until the job has had its turn.
local function admit(from, stamp)
  setStatus(key, id, from, moves.admit[from], '+inf')
  redis.call('HSET', key, 'admission', stamp .. admission, 'seq', seq, 'carrier', '')
  return admitted()
end

if redis.call('EXISTS', key, finalKey) == 0 then
  if seq == '0' or staleFrom > 0 and now >= staleFrom then return {'stale', now} end
  if full then return {'full', now} end
  if admission ~= '' then
    create(moves.admit.absent, notBefore, '')
    return admit(moves.admit.absent, string.format('%016d', enqueued))
  end
  if notBefore > now then
    create(moves.delay.absent, notBefore, '')
    return {'later', now, notBefore}
  end
  create(moves.start.absent, leaseEnd, token)
  return {'new', now}
end

if redis.call('EXISTS', finalKey) == 1 then
  local start = redis.pcall('GETRANGE', finalKey, 0, HEADING_BYTES - 1)
  return {'finished', now, type(start) == 'string' and start or ''}
end

unpackJob(key)
local fields = {'format', 'status', 'graph', 'queue', 'due', 'token', 'seq', 'version', 'replies', 'crashes', 'strikes', 'alone', 'released', 'admission'}
local job, values = {}, redis.pcall('HMGET', key, unpack(fields))
for i, field in ipairs(fields) do job[field] = values[i] end
local format, due, holder = tonumber(job.format), tonumber(job.due), job.token
if format and format > NEWEST_FORMAT then return {'newer', now} end

if turn ~= '' and string.sub(job.admission or '', 1, #turn) ~= turn then return {'stale', now} end

local to = moves.claim[job.status] -- nil for what is no status, and false if the move is refused
if not (format and to ~= nil and job.graph and job.queue and due and holder) then
  if length == '-1' then return {'duplicate', now} end
  -- Rebuilt from the message, and marked so that the job is dead-lettered, not begun again.
  if values.err then redis.call('DEL', key) end
  for status in pairs(moves.claim) do redis.call('ZREM', index[status], id) end
  create(moves.start.absent, leaseEnd, token)
  redis.call('HSET', key, DAMAGED_FIELD, 'true')
  redis.call('HDEL', key, 'commit', 'needs', 'unread')
  return claimed()
end

if holder == token then return claimed() end
if job.released == token then return {'duplicate', now} end -- a copy that was stuck in the network

if job.graph == '' then -- cancelled before any worker saw it
  if length == '-1' then return {'duplicate', now} end
  create(moves.claim.cancelled, leaseEnd, token)
  redis.call('ZREM', unseen, id)
  return claimed()
end
if job.graph ~= graph then return {'conflict', now, job.graph} end

local subjects = job.replies or ''
if replyTo ~= '' and #subjects < 4096 and not string.find(' ' .. subjects .. ' ', ' ' .. replyTo .. ' ', 1, true) then
  redis.call('HSET', key, 'replies', subjects .. ' ' .. replyTo)
end

if not to or job.status == 'paused' and (due == 0 or due > now) then return {'parked', now} end
if job.queue ~= queue then return {'duplicate', now} end
if job.admission and turn == '' then return admitted() end
if admission ~= '' and holder == '' and moves.admit[job.status] then
  -- It was stored by a worker that lacked its graph, or before that had an order, or it has been replayed with its key.
  if seq == '0' then return {'duplicate', now} end
  if job.status == 'queued' or redis.call('HEXISTS', key, 'missing') == 1 then redis.call('HSET', key, 'due', 0) end
  if (tonumber(job.version) or 0) == 0 then redis.call('HSET', key, 'version', version) end
  redis.call('HDEL', key, 'missing', 'sweeps')
  return admit(job.status, string.format('%016d', redis.call('ZSCORE', KEYS[10], id) or enqueued))
end
if length == '-1' then return {holder ~= '' and 'later' or 'duplicate', now, due} end
if due > now and (holder ~= '' or job.status == 'waiting' and passedOver ~= '1') then
  -- The job's own message is its only copy in NATS, and must not be acked.
  if job.seq == seq or turn ~= '' then return {'later', now, due} end
  return {'duplicate', now}
end
if holder ~= '' and not takeOver then return {'expired', now} end

setStatus(key, id, job.status, to, leaseEnd)
redis.call('HSET', key, 'token', token, 'due', leaseEnd)
if seq ~= '0' then redis.call('HSET', key, 'seq', seq, 'carrier', ackSubject) end
if turn ~= '' then redis.call('HDEL', key, 'seq') end
redis.call('HDEL', key, 'commit', 'mail', 'sweeps', 'lost')
if (tonumber(job.version) or 0) == 0 then redis.call('HSET', key, 'version', version) end
if holder ~= '' then -- its lease ran out with no word from its worker
  redis.call('HDEL', key, 'needs', 'unread')
  redis.call('HSET', key, 'lost', holder, 'crashes', (tonumber(job.crashes) or 0) + 1)
  if job.alone == holder then redis.call('HSET', key, 'strikes', (tonumber(job.strikes) or 0) + 1) end
end
return claimed()
