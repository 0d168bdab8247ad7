-- Takes the turns that nobody else has. KEYS: the turns. ARGV: how long one lasts. Returns 1 or 0 for each.
local taken = {}
for i, key in ipairs(KEYS) do taken[i] = redis.call('SET', key, '', 'PX', ARGV[1], 'NX') and 1 or 0 end
return taken
