-- Reads a job in one instant. KEYS: job, finished job. ARGV: the fields wanted, or none for all.
-- Returns the final record, or fields and values.
local finished = redis.call('GET', KEYS[2])
if finished then return finished end
if #ARGV == 0 then return redis.call('HGETALL', KEYS[1]) end
local fields = {}
for i, value in ipairs(redis.call('HMGET', KEYS[1], unpack(ARGV))) do
  if value then fields[#fields + 1], fields[#fields + 2] = ARGV[i], value end
end
return fields
