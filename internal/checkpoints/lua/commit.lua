-- Stores a batch under its lease, for each of a party of jobs.
-- KEYS: the jobs. ARGV, for each: how many more it has, its token, 1 for progress, the last
-- confirmed commit, then the batch, which ends by setting "commit" to this commit's number.
-- Returns ok, lost or cancelled for each.
local function commit(key, at, last)
  local token, progress, confirmed = unpack(ARGV, at, at + 2)
  local job = redis.pcall('HMGET', key, 'token', 'status', 'commit', 'crashes')
  if not holds(job[1], token, job[3], confirmed) then return 'lost' end
  if job[2] == 'cancelled' then return 'cancelled' end
  -- A copy that was stuck in the network must not undo later commits.
  if (tonumber(job[3]) or 0) >= tonumber(ARGV[last]) then return 'ok' end
  -- Over maxmemory, Redis refuses a script only at its first write, so that one must grow.
  if ARGV[at + 3] ~= '0' then redis.call('HSET', key, 'token', token) end
  store(key, at + 3, last)
  if job[4] and progress == '1' then redis.call('HDEL', key, 'crashes', 'strikes', 'alone', 'lost') end
  return 'ok'
end

local replies, last = {}, 0
for i, key in ipairs(KEYS) do
  local at = last + 2
  last = last + 1 + ARGV[last + 1]
  replies[i] = commit(key, at, last)
end
return replies
