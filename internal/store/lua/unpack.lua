-- unpackJob turns a packed job into an ordinary one; see packed.go. A script calls it before it reads or
-- changes any field but format, queue, status, token, due, replies, ignored and admission.
local function unpackJob(key)
  local token = redis.pcall('HGET', key, 'token')
  local entry = type(token) == 'string' and redis.call('HGET', key, token .. '0')
  if not entry then return end
  local begun = entry == '' -- see begin.lua
  if begun then entry = redis.call('HGET', key, '0') end

  local at = 1
  local function line()
    local from, to = at, string.find(entry, '\n', at, true) or #entry + 1
    at = to + 1
    return string.sub(entry, from, to - 1)
  end
  local fields = {}
  for i, name in ipairs({'graph', 'seq', 'carrier', 'version', 'meta'}) do fields[2 * i - 1], fields[2 * i] = name, line() end
  redis.call('HSET', key, 'input', string.sub(entry, at), unpack(fields))

  if begun then redis.call('HDEL', key, '0', 'seq') end

  local n = 0
  while entry do
    redis.call('HDEL', key, token .. n)
    n, at = n + 1, 1
    entry = redis.call('HGET', key, token .. n)
    while entry and at <= #entry do
      local name = line()
      local value = line()
      if value == '' then redis.call('HDEL', key, name) else redis.call('HSET', key, name, value) end
    end
  end
  if n > 1 then redis.call('HSET', key, 'commit', n - 1) end
end

