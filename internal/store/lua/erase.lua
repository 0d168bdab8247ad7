-- Removes entries from the index of labels, and replaces a finished job's record for the rest of its retention.
-- KEYS: the index of labels, its expiries, the finished job. ARGV: the entries, the record or ''. Returns 1.
for entry in string.gmatch(ARGV[1], '[^\n]+') do
  redis.call('ZREM', KEYS[1], entry)
  redis.call('ZREM', KEYS[2], entry)
end
expireLabels(KEYS[1], KEYS[2])
local old = ARGV[2] ~= '' and redis.call('GET', KEYS[3])
-- The token stays, since a worker that sends its finish again knows the record by it.
if old then redis.call('SET', KEYS[3], string.match(old, '^[^ ]*') .. ' ' .. ARGV[2], 'KEEPTTL') end
return 1
