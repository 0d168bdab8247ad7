-- Compares and sets a business key's record, and returns what it holds afterwards.
-- KEYS: the record. ARGV: old ('' for none), new ('' only reads), retention (0 for ever, -1 as it was).
local key = KEYS[1]
local old, new, retention = unpack(ARGV)
local current = redis.call('GET', key) or ''
if new == '' or current ~= old then return current end
if retention == '0' then
  redis.call('SET', key, new)
elseif retention == '-1' then
  redis.call('SET', key, new, 'KEEPTTL')
else
  redis.call('SET', key, new, 'PX', retention)
end
return new
