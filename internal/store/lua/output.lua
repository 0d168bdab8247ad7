-- Reads the start of a finished job's record and another part of it, in one instant.
-- KEYS: finished job. ARGV: the last byte of the start, and the first and last of the part.
return {redis.call('GETRANGE', KEYS[1], 0, ARGV[1]), redis.call('GETRANGE', KEYS[1], ARGV[2], ARGV[3])}
