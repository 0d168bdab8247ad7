-- Stores a batch under its lease, for each of a group of jobs.
-- KEYS: the jobs. ARGV, for each: how many more it has, its token, 1 for progress, the last
-- confirmed commit, then the batch, which ends by setting "commit" to this commit's number.
-- Returns ok, lost or cancelled for each.
local function commit(key, first, last)
  local token, progress, confirmed, deletions = unpack(ARGV, first, first + 3)
  local batchStart, number = first + 3, ARGV[last]
  unpackJob(key)
  local holder, status, lastCommit, crashes, stop = unpack(redis.pcall('HMGET', key, 'token', 'status', 'commit', 'crashes', 'stop'))
  if not holds(holder, token, lastCommit, confirmed) then return 'lost' end
  if not after(moves.commit, status) then return refusal(status) end
  if stop == token then return 'cancelled' end
  -- A copy that was stuck in the network must not undo later commits.
  if (tonumber(lastCommit) or 0) >= tonumber(number) then return 'ok' end
  -- Over maxmemory, Redis refuses a script only at its first write, so that one must grow.
  if deletions ~= '0' then redis.call('HSET', key, 'token', token) end
  storeBatch(key, batchStart, last)
  if crashes and progress == '1' then redis.call('HDEL', key, 'crashes', 'strikes', 'alone', 'lost') end
  return 'ok'
end

local replies, last = {}, 0
for i, key in ipairs(KEYS) do
  local count, first = ARGV[last + 1], last + 2
  last = last + 1 + count
  replies[i] = commit(key, first, last)
end
return replies
