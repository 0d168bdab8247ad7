-- storeBatch applies the batch of records from ARGV[at] to ARGV[last]: the number of
-- fields to delete, those fields, then fields and values to set. unpack has a limit.
local function storeBatch(key, at, last)
  local first = at + tonumber(ARGV[at]) + 1
  for i = at + 1, first - 1, 1000 do
    redis.call('HDEL', key, unpack(ARGV, i, math.min(i + 999, first - 1)))
  end
  for i = first, last, 1000 do
    redis.call('HSET', key, unpack(ARGV, i, math.min(i + 999, last)))
  end
end

