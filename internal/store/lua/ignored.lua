-- Notes that a message with another input came under a job's id. An unfinished job has such events
-- in its field "ignored", and a finished one in the first member of its record. They hold no bracket.
-- KEYS: job, finished job. ARGV: the event, the most bytes of them. Returns 0 if it has that event, and otherwise 1.
local key, finalKey = KEYS[1], KEYS[2]
local event, most = ARGV[1], tonumber(ARGV[2])

local final = redis.call('GET', finalKey)
local noted, before, after
if final then
  local opening, start = '"ignored":[', string.find(final, '{', 1, true)
  if not start then return 1 end
  before, after = string.sub(final, 1, start) .. opening, '],' .. string.sub(final, start + 1)
  if string.sub(final, 1, #before) == before then
    local close = string.find(final, ']', #before, true)
    noted, after = string.sub(final, #before + 1, close - 1), string.sub(final, close)
  end
elseif redis.call('EXISTS', key) == 1 then
  noted = redis.call('HGET', key, 'ignored')
else
  return 1
end

if noted and string.find(noted, event, 1, true) then return 0 end
if noted and #noted >= most then return 1 end
noted = noted and noted .. ',' .. event or event
if final then
  redis.call('SET', finalKey, before .. noted .. after, 'KEEPTTL')
else
  redis.call('HSET', key, 'ignored', noted)
end
return 1
