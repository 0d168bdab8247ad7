-- addLabels adds entries, which come one to a line, to a shard's index of labels. See labels.go and expire.lua.
local function addLabels(key, expiries, entries)
  if entries == '' then return end
  for entry in string.gmatch(entries, '[^\n]+') do redis.call('ZADD', key, 0, entry) end
  redis.call('PEXPIRE', key, FOREVER)
  redis.call('PEXPIRE', expiries, FOREVER)
end

-- addByTime takes each job's time and id.
local function addByTime(key, ...)
  redis.call('ZADD', key, ...)
  redis.call('PEXPIRE', key, FOREVER)
end

