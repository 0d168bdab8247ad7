-- Changes a schedule, or finds those that are due. See schedules.go.
-- KEYS: the indexes by due time, by name and by health, the declared digests, and for swap the schedule.
local due, byName, health, declared, key = unpack(KEYS)

-- Puts off up to a number of those that are due, so that each goes to one process unless that stalls.
-- ARGV: due, the number, for how long. Returns the time until the next is due or -1, and their names.
if ARGV[1] == 'due' then
  local first = redis.call('ZRANGE', due, 0, 0, 'WITHSCORES')[2]
  if not first then return {'-1'} end
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  if tonumber(first) > now then return {string.format('%d', first - now)} end
  local names = redis.call('ZRANGEBYSCORE', due, '-inf', now, 'LIMIT', 0, ARGV[2])
  for _, name in ipairs(names) do redis.call('ZADD', due, string.format('%d', now + ARGV[3]), name) end
  return {'0', unpack(names)}
end

-- Replaces a schedule if it still has a revision, which is '' for none. An empty state deletes it.
-- ARGV: swap, then the arguments named below. Returns ok, changed, or no_room for a new one.
local name, expected, revision, state, wake, failing, member, digest = unpack(ARGV, 2)
local current, oldMember = unpack(redis.call('HMGET', key, 'revision', 'member'))
if current == revision or not current and state == '' then return {'ok'} end
if (current or '') ~= expected then return {'changed'} end
if full and not current then return {'no_room'} end

-- Removals come last, since a migrating slot refuses a key that is gone.
if state ~= '' then
  redis.call('HSET', key, 'revision', revision, 'state', state, 'member', member)
  if not current then redis.call('ZADD', byName, 0, name) end
  if wake ~= '0' then redis.call('ZADD', due, wake, name) end
  if failing ~= '0' then redis.call('ZADD', health, failing, member) end
  if digest ~= '' then redis.call('HSET', declared, name, digest) end
else
  redis.call('DEL', key)
  redis.call('ZREM', byName, name)
  redis.call('HDEL', declared, name)
end
if wake == '0' then redis.call('ZREM', due, name) end
if oldMember and (failing == '0' or oldMember ~= member) then redis.call('ZREM', health, oldMember) end
return {'ok'}
