-- addLabels adds entries, which come one to a line, to a shard's index of labels. See labels.go.
local function addLabels(key, entries)
  for entry in string.gmatch(entries, '[^\n]+') do redis.call('ZADD', key, 0, entry) end
end

