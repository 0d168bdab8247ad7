-- Replaces each of a group of jobs with its final record, which expires.
-- KEYS: each job and its finished job. ARGV: prefix, queue, retention, status, then each job's id, token and record.
-- Returns for each: lost, cancelled, or ok and the reply subjects, with spaces between.
local queue, retention, to = unpack(ARGV, 2, 4)
local move = to == 'succeeded' and moves.succeed or moves.close
local expiry, running, ended = string.format('%d', now + retention), {}, {}

local function finish(key, finalKey, id, token, record)
  local holder, status, subjects, ignored = unpack(redis.pcall('HMGET', key, 'token', 'status', 'replies', 'ignored'))
  -- The final record is whole, so it is right even if Redis has lost commits.
  if not holds(holder, token, 0, 0) then
    return redis.pcall('GETRANGE', finalKey, 0, #token - 1) == token and 'ok' or 'lost'
  end
  if after(move, status) ~= to then return refusal(status) end

  if ignored then record = token .. ' {"ignored":[' .. ignored .. '],' .. string.sub(record, #token + 3) end
  -- Deleting first lets a job finish, and free its memory, when Redis is full.
  redis.call('DEL', key)
  redis.call('SET', finalKey, record, 'PX', retention)
  if status and status ~= 'running' then
    redis.call('ZREM', index(queue, status), id)
  else
    running[#running + 1] = id
  end
  ended[#ended + 1], ended[#ended + 2] = expiry, id
  return subjects and 'ok ' .. subjects or 'ok'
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
