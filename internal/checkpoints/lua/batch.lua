-- store applies a batch of records that starts at ARGV[at]: the number of fields
-- to delete, those fields, then fields and values to set. unpack has a limit.
local function store(key, at)
  local first = at + tonumber(ARGV[at]) + 1
  for i = at + 1, first - 1, 1000 do
    redis.call('HDEL', key, unpack(ARGV, i, math.min(i + 999, first - 1)))
  end
  for i = first, #ARGV, 1000 do
    redis.call('HSET', key, unpack(ARGV, i, math.min(i + 999, #ARGV)))
  end
end

