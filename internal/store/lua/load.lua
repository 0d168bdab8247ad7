-- Reads a job in one instant. KEYS: job, finished job. ARGV: the fields wanted, or none for all.
-- Returns the final record, or fields and values.
local key, finalKey, wanted = KEYS[1], KEYS[2], ARGV
local finished = redis.call('GET', finalKey)
if finished then return finished end
if #wanted == 0 then return redis.call('HGETALL', key) end
local fields = {}
for i, value in ipairs(redis.call('HMGET', key, unpack(wanted))) do
  if value then fields[#fields + 1], fields[#fields + 2] = wanted[i], value end
end
return fields
