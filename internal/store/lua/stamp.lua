-- Writes a key that soon expires. KEYS: the key. ARGV: its life, and NX if only the first writer may.
-- Returns 1 if it wrote, or 0.
return redis.call('SET', KEYS[1], '', 'PX', unpack(ARGV)) and 1 or 0
