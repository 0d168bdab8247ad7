-- Writes a key that soon expires. KEYS: the key. ARGV: its life. Returns 1.
redis.call('SET', KEYS[1], '', 'PX', ARGV[1])
return 1
