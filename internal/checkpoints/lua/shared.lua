-- Compares and sets a business key's record, and returns what it holds afterwards.
-- KEYS: the record. ARGV: old ('' for none), new ('' only reads), retention (0 for ever).
local current = redis.call('GET', KEYS[1]) or ''
if ARGV[2] == '' or current ~= ARGV[1] then return current end
if ARGV[3] == '0' then
  redis.call('SET', KEYS[1], ARGV[2])
else
  redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
end
return ARGV[2]
