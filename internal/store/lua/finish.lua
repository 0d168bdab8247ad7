-- Replaces each of a group of jobs with its final record, which expires.
-- KEYS: indexes, the three of finished jobs, those for searches, then each job and its finished job.
-- ARGV: retention, status, then each job's id, token, record and entries for the index of labels.
-- Returns for each: lost, cancelled, or ok and the reply subjects, with spaces between.
local retention, to = ARGV[1], ARGV[2]
local finished, labelled = KEYS[to == 'succeeded' and 7 or to == 'discarded' and 9 or 8], false
local move = to == 'succeeded' and moves.succeed or to == 'skipped' and moves.skip or moves.close
local expiry, running, ended = string.format('%d', now + retention), {}, {}

local function finish(key, finalKey, id, token, record, entries)
  local holder, status, subjects, ignored, stop = unpack(redis.pcall('HMGET', key, 'token', 'status', 'replies', 'ignored', 'stop'))
  -- The final record is whole, so it is right even if Redis has lost commits.
  if not holds(holder, token, 0, 0) then
    return redis.pcall('GETRANGE', finalKey, 0, #token - 1) == token and 'ok' or 'lost'
  end
  local undid = to ~= 'succeeded' and after(moves.undone, status) and redis.call('HEXISTS', key, UNDOING_FIELD) == 1
  if after(move, status) ~= to and not undid then return refusal(status) end
  if stop == token and to == 'succeeded' then return 'cancelled' end

  if ignored then record = token .. ' {"ignored":[' .. ignored .. '],' .. string.sub(record, #token + 3) end
  redis.call('DEL', key)
  redis.call('SET', finalKey, record, 'PX', retention)
  if index[status] and status ~= 'running' then
    redis.call('ZREM', index[status], id)
  else
    running[#running + 1] = id
  end
  if entries ~= '' then
    labelled = true
    for life, entry in string.gmatch(entries, '(%d+) ([^\n]+)') do
      redis.call('ZADD', KEYS[11], 0, entry)
      redis.call('ZADD', KEYS[12], string.format('%d', now + life), entry)
    end
  end
  ended[#ended + 1], ended[#ended + 2] = expiry, id
  return subjects and 'ok ' .. subjects or 'ok'
end

local replies = {}
for i = 1, (#KEYS - 12) / 2 do
  replies[i] = finish(KEYS[2 * i + 11], KEYS[2 * i + 12], unpack(ARGV, 4 * i - 1, 4 * i + 2))
end
if #running > 0 then redis.call('ZREM', index.running, unpack(running)) end
if #ended > 0 then
  redis.call('ZADD', finished, unpack(ended))
  -- The sweep prunes this index, but a queue may lose its last worker.
  if redis.call('PTTL', finished) < tonumber(retention) then redis.call('PEXPIRE', finished, retention) end
  expireByTime(KEYS[10])
end
if labelled then expireLabels(KEYS[11], KEYS[12]) end
return replies
