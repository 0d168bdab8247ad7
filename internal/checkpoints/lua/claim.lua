-- Decides what a delivered message means, and takes the lease if the job should run.
-- KEYS: job, finished job. Returns {verdict, now, detail}; see Verdict.
local key = KEYS[1]
local id, token, lease, graph, queue, seq, carrier, version, meta, input, notBefore, staleFrom, replyTo =
  ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6], ARGV[7], ARGV[8], ARGV[9], ARGV[10], ARGV[11],
  tonumber(ARGV[12]), tonumber(ARGV[13]), ARGV[14]
local takeOver = ARGV[15] == '1'

local function create(status, due, holder, pinned)
  redis.call('HSET', key, 'format', FORMAT, 'graph', graph, 'queue', queue, 'status', status, 'due', due,
    'token', holder, 'seq', seq, 'carrier', carrier, 'version', pinned, 'meta', meta, 'input', input)
  if replyTo ~= '' then redis.call('HSET', key, 'replies', replyTo) end
  redis.call('ZADD', index(queue, status), due, id)
end

if redis.call('EXISTS', key, KEYS[2]) == 0 then
  if staleFrom > 0 and now >= staleFrom then return {'stale', now} end
  if notBefore > now then
    create('waiting', notBefore, '', 0)
    return {'later', now, notBefore}
  end
  create('running', now + lease, token, version)
  return {'new', now}
end

local finished = redis.pcall('GET', KEYS[2])
if finished then return {'finished', now, type(finished) == 'string' and finished or ''} end

local job = redis.pcall('HMGET', key, 'format', 'status', 'graph', 'queue', 'due', 'token', 'seq', 'version',
  'replies', 'crashes', 'strikes', 'alone', 'released')
local format, status, due, holder = tonumber(job[1]), job[2], tonumber(job[5]), job[6]
if format and format > FORMAT then return {'newer', now} end

local statuses = {queued = 1, running = 1, waiting = 1, paused = 1, dead = 1, cancelled = 1, discarded = 1}
if not (format and statuses[status] and job[3] and job[4] and due and holder) then
  -- Rebuilt from the message, and marked so that the job is dead-lettered, not begun again.
  if job.err then redis.call('DEL', key) end
  for name in pairs(statuses) do redis.call('ZREM', index(queue, name), id) end
  create('running', now + lease, token, version)
  redis.call('HSET', key, DAMAGED, 'true')
  redis.call('HDEL', key, 'commit')
  return {'claimed', now, redis.call('HGETALL', key)}
end

if holder == token then return {'claimed', now, redis.call('HGETALL', key)} end
if job[13] == token then return {'duplicate', now} end -- a copy that was stuck in the network

if job[3] == '' then -- cancelled before any worker saw it
  create('cancelled', now + lease, token, version)
  redis.call('ZREM', index('', 'cancelled'), id)
  return {'claimed', now, redis.call('HGETALL', key)}
end
if job[3] ~= graph then return {'conflict', now, job[3]} end

local replies = job[9] or ''
if replyTo ~= '' and #replies < 4096 and not string.find(' ' .. replies .. ' ', ' ' .. replyTo .. ' ', 1, true) then
  redis.call('HSET', key, 'replies', replies .. ' ' .. replyTo)
end

if status == 'dead' or status == 'paused' and (due == 0 or due > now) then return {'settled', now} end
if job[4] ~= queue then return {'duplicate', now} end
if due > now and (holder ~= '' or status == 'waiting') then
  -- The job's own message is its only copy in NATS, and must not be acked.
  if job[7] == seq then return {'later', now, due} end
  return {'duplicate', now}
end
if holder ~= '' and not takeOver then return {'expired', now} end

local to = (status == 'cancelled' or status == 'discarded') and status or 'running'
move(key, id, queue, status, to, now + lease)
redis.call('HSET', key, 'token', token, 'due', now + lease, 'seq', seq, 'carrier', carrier)
redis.call('HDEL', key, 'commit', 'mail', 'sweeps', 'lost')
if (tonumber(job[8]) or 0) == 0 then redis.call('HSET', key, 'version', version) end
if holder ~= '' then -- its lease ran out with no word from its worker
  redis.call('HSET', key, 'lost', holder, 'crashes', (tonumber(job[10]) or 0) + 1)
  if job[12] == holder then redis.call('HSET', key, 'strikes', (tonumber(job[11]) or 0) + 1) end
end
return {'claimed', now, redis.call('HGETALL', key)}
