-- Adds an entry to each of a group of packed jobs, if it has the entry before. That one check is the whole fence; see packed.go.
-- KEYS: the jobs. ARGV, for each: the last entry's name, the new one's, and its text. Returns 1 or 0 for each.
local replies = {}
for i, key in ipairs(KEYS) do
  local follows = redis.pcall('HEXISTS', key, ARGV[3 * i - 2]) == 1
  if follows then redis.call('HSET', key, ARGV[3 * i - 1], ARGV[3 * i]) end
  replies[i] = follows and 1 or 0
end
return replies
