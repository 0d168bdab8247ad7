-- Adds to a hash that expires. KEYS: the hash. ARGV: its life, then fields and values. Returns how many are new.
local added = 0
for i = 2, #ARGV, 2 do added = added + redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1]) end
redis.call('PEXPIRE', KEYS[1], ARGV[1])
return added
