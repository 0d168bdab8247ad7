-- Extends a permit. One that has expired stays so: its place may be taken. ARGV: token, per, lease.
local lease = tonumber(ARGV[3])
redis.call('ZADD', calls, 'XX', now + lease, token)
extend(calls, lease)
keep(lease)
return 0
