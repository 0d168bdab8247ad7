-- Finds one shard's and queue's jobs that are overdue and unleased. It changes none, and prunes what has expired.
-- KEYS: indexes, the three of finished jobs, those for searches. ARGV: the arguments named below.
-- A horizon other than 0 also finds the queued jobs whose next look is further off than that.
-- One of -1 finds all that are queued or ending. Returns {index, id, score, ...}.
-- If it finds none, it returns {'soon'} if there will be something to do within ahead.
local grace, horizon, limit, ahead = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])
local soon = false
local function prune(key)
  local expired = redis.call('ZRANGEBYSCORE', key, '-inf', now, 'LIMIT', 0, 1000)
  soon = soon or #expired == 1000
  if #expired > 0 then redis.call('ZREM', key, unpack(expired)) end
  return expired
end

for i = 7, 9 do
  local gone = {}
  for _, id in ipairs(prune(KEYS[i])) do
    if not listed(id) then gone[#gone + 1] = id end -- or a new job has taken the id since
  end
  if #gone > 0 then redis.call('ZREM', KEYS[10], unpack(gone)) end
end
local labels = prune(KEYS[12])
if #labels > 0 then redis.call('ZREM', KEYS[11], unpack(labels)) end

if redis.call('EXISTS', KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[6]) == 0 then return {soon and 'soon' or nil} end

-- JetStream redelivers running and waiting jobs by itself, and gets a grace to do so.
local ready = horizon < 0 and '+inf' or now
local ranges = {
  {'queued', '-inf', ready}, {'running', '-inf', now - grace}, {'waiting', '-inf', now - grace},
  {'paused', '-inf', now}, {'cancelled', '-inf', ready},
}
if horizon > 0 then ranges[#ranges + 1] = {'queued', now + horizon + 1, '+inf'} end

local found = {}
for _, range in ipairs(ranges) do
  local from, earliest, latest = unpack(range)
  local bounded = latest ~= '+inf'
  local entries = redis.call('ZRANGEBYSCORE', index[from], earliest, bounded and latest + ahead or latest, 'WITHSCORES', 'LIMIT', 0, limit)
  for i = 1, #entries, 2 do
    if bounded and tonumber(entries[i + 1]) > latest then
      soon = true
    else
      found[#found + 1], found[#found + 2], found[#found + 3] = from, entries[i], entries[i + 1]
    end
  end
end
return #found == 0 and soon and {'soon'} or found
