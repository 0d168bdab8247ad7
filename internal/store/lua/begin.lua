-- The first claim of each of a group of jobs that create.lua has admitted. They stay packed: an empty first entry
-- under the lease's name stands for the one that they were admitted with.
-- KEYS: the indexes of running and of waiting jobs, then the jobs. ARGV: the lease's length, then each job's id, token and stamp.
-- Returns for each now, its admission and its first entry, on lines; or '' for one that claim.lua must judge.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local due, replies, running, ids = string.format('%d', now + ARGV[1]), {}, {}, {}
now = string.format('%d\n', now)
for i = 1, #KEYS - 2 do
  local key, id, token, stamp = KEYS[i + 2], unpack(ARGV, 3 * i - 1, 3 * i + 1)
  local entry, admission, holder = unpack(redis.pcall('HMGET', key, '0', 'admission', 'token'))
  replies[i] = ''
  if entry and holder == '' and admission and string.sub(admission, 1, #stamp) == stamp then
    redis.call('HSET', key, token .. '0', '', 'status', moves.claim.waiting, 'due', due, 'token', token)
    replies[i], running[#running + 1], running[#running + 2], ids[#ids + 1] = now .. admission .. '\n' .. entry, due, id, id
  end
end
if #ids > 0 then
  redis.call('ZADD', KEYS[1], unpack(running))
  redis.call('ZREM', KEYS[2], unpack(ids))
end
return replies
