-- Replaces each of a party of jobs with its final record, which expires.
-- KEYS: each job and its finished job. ARGV: prefix, queue, retention, status, then each job's id, token and record.
-- Returns for each: lost, cancelled, or ok and the reply subjects, with spaces between.
local queue, retention, to = ARGV[2], ARGV[3], ARGV[4]
local expiry, running, ended = string.format('%d', now + retention), {}, {}

local function finish(key, done, id, token, record)
  local job = redis.pcall('HMGET', key, 'token', 'status', 'replies')
  -- The final record is whole, so it is right even if Redis has lost commits.
  if not holds(job[1], token, 0, 0) then
    return redis.pcall('GETRANGE', done, 0, #token - 1) == token and 'ok' or 'lost'
  end
  if job[2] == 'cancelled' and to ~= 'cancelled' then return 'cancelled' end

  -- Deleting first lets a job finish, and free its memory, when Redis is full.
  redis.call('DEL', key)
  redis.call('SET', done, record, 'PX', retention)
  if job[2] and job[2] ~= 'running' then
    redis.call('ZREM', index(queue, job[2]), id)
  else
    running[#running + 1] = id
  end
  ended[#ended + 1], ended[#ended + 2] = expiry, id
  return job[3] and 'ok ' .. job[3] or 'ok'
end

local replies = {}
for i = 1, #KEYS / 2 do
  replies[i] = finish(KEYS[2 * i - 1], KEYS[2 * i], unpack(ARGV, 3 * i + 2, 3 * i + 4))
end
if #running > 0 then redis.call('ZREM', index(queue, 'running'), unpack(running)) end
if #ended > 0 then
  local finished = prefix .. 'finished:' .. queue .. ':' .. to
  redis.call('ZADD', finished, unpack(ended))
  -- The sweep prunes this index, but a queue may lose its last worker.
  if redis.call('PTTL', finished) < tonumber(retention) then redis.call('PEXPIRE', finished, retention) end
end
return replies
