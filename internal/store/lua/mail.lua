-- The mailboxes of one key: one for each name. They share a script, so that a wait can take the oldest signal of several names.
-- KEYS: the key's hash and its lines; the shard's index of unread signals, and of waits; for put, the mark of the signal's id.
-- ARGV: a verb, the key's digest, then what the verb names below. Returns {verdict, ...}.
--
-- The hash has a counter n, which orders all that comes, the counts "signals" and "waits", and:
--
--   s:N   a signal, as JSON                        w:ID   a wait: its N, its start, its expiry or 0, and its names
--   m:N   its name, when it came, and its id       j:ID   the JSON that leads to the wait's job
--   c:NAME   a mailbox's signals and bytes         t:ID   the token of the last take
--   until    when the last signal expires          r:ID   the N of the signal that is set aside for it, and since when
--
-- The lines are a sorted set in the order of its text. "s NAME N" is a signal that is set aside for nobody, and
-- "w NAME N ID" a wait that has none. Its member "" keeps it from vanishing in mid-script, which a migrating slot would refuse.
local box, lines, unread, waits = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local verb, digest = ARGV[1], ARGV[2]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local SOON, MINUTE, DAY = 2000, 60000, 86400000

local function text(n) return string.format('%d', n) end
local function get(field) return redis.call('HGET', box, field) end
local function add(field, change)
  local sum = (tonumber(get(field)) or 0) + change
  redis.call('HSET', box, field, text(sum))
  return sum
end
local function number()
  redis.call('ZADD', lines, 0, '')
  return string.format('%014d', add('n', 1))
end
local function first(kind, name)
  local prefix = kind .. ' ' .. name .. ' '
  local member = redis.call('ZRANGE', lines, '[' .. prefix, '(' .. prefix .. '~', 'BYLEX', 'LIMIT', 0, 1)[1]
  return member and string.sub(member, #prefix + 1)
end
local function signal(n)
  local name, came, id = string.match(get('m:' .. n) or '', '^(%S+) (%d+) (.*)$')
  return name, tonumber(came), id
end
local function wait(id)
  local n, since, expires, names = string.match(get('w:' .. id) or '', '^(%d+) (%d+) (%d+) (.*)$')
  return n, tonumber(since), tonumber(expires), names
end
local function aside(id) return string.match(get('r:' .. id) or '', '^(%d+) (%d+)$') end
local function usage(name)
  local count, bytes = string.match(get('c:' .. name) or '0 0', '(%d+) (%d+)')
  return tonumber(count), tonumber(bytes)
end
local function count(name, sign, size)
  local signals, bytes = usage(name)
  redis.call('HSET', box, 'c:' .. name, text(signals + sign) .. ' ' .. text(bytes + sign * size))
  add('signals', sign)
end
local function inTime(came, expires) return expires == 0 or came <= expires end

local function leaveLines(id)
  local n, _, _, names = wait(id)
  for name in string.gmatch(names, '%S+') do redis.call('ZREM', lines, 'w ' .. name .. ' ' .. n .. ' ' .. id) end
end

local function setAside(id, name, n)
  leaveLines(id)
  redis.call('ZREM', lines, 's ' .. name .. ' ' .. n)
  redis.call('HSET', box, 'r:' .. id, n .. ' ' .. text(now))
  redis.call('ZADD', waits, text(now + SOON), digest .. ' ' .. id)
end

-- offer gives a signal to the oldest wait for which it came in time, and returns what wakes that. Otherwise it stays in line.
local function offer(n)
  local name, came = signal(n)
  redis.call('ZADD', lines, 0, 's ' .. name .. ' ' .. n)
  for entry in function() return first('w', name) end do
    local id = string.match(entry, ' (.*)$')
    local _, _, expires = wait(id)
    if inTime(came, expires) then
      setAside(id, name, n)
      return id, get('t:' .. id), get('j:' .. id)
    end
    redis.call('ZREM', lines, 'w ' .. name .. ' ' .. entry)
  end
end

local function dropSignal(n)
  count(signal(n), -1, #get('s:' .. n))
  redis.call('HDEL', box, 's:' .. n, 'm:' .. n)
  redis.call('ZREM', unread, digest .. ' ' .. n)
end

local function dropWait(id)
  leaveLines(id)
  redis.call('HDEL', box, 'w:' .. id, 'j:' .. id, 't:' .. id, 'r:' .. id)
  add('waits', -1)
  redis.call('ZREM', waits, digest .. ' ' .. id)
end

-- done ends each verb that wrote. The sweep counts an expired signal; the keys' own expiry is for a namespace with no sweeper left.
local function done(...)
  if (tonumber(get('waits')) or 0) > 0 then
    redis.call('PEXPIRE', box, FOREVER)
    redis.call('PEXPIRE', lines, FOREVER)
  elseif (tonumber(get('signals')) or 0) > 0 then
    local life = text(math.max(get('until') - now, 0) + DAY)
    redis.call('PEXPIRE', box, life)
    redis.call('PEXPIRE', lines, life)
  else
    redis.call('DEL', box, lines)
  end
  return {...}
end

-- Returns duplicate; full and the mailbox's signals and bytes; no_room; or stored, and then any wait that has it.
if verb == 'put' then
  local name, id, sent, json, lifetime, mostSignals, mostBytes = unpack(ARGV, 3)
  if redis.call('EXISTS', KEYS[5]) == 1 then return {'duplicate'} end
  local signals, bytes = usage(name)
  -- One that a wait is in line for passes every limit, since the waits bound those.
  if not first('w', name) then
    if signals >= tonumber(mostSignals) or bytes + #json > tonumber(mostBytes) then return {'full', text(signals), text(bytes)} end
    if full then return {'no_room'} end
  end
  redis.call('SET', KEYS[5], '', 'PX', lifetime)
  local n, expiry = number(), now + lifetime
  -- The earlier of two clocks, so that NATS's cannot make late what Redis has seen in time.
  redis.call('HSET', box, 's:' .. n, json, 'm:' .. n, name .. ' ' .. text(math.min(sent, now)) .. ' ' .. id,
    'until', text(math.max(tonumber(get('until')) or 0, expiry)))
  count(name, 1, #json)
  redis.call('ZADD', unread, text(expiry), digest .. ' ' .. n)
  if redis.call('PTTL', unread) < lifetime + DAY then redis.call('PEXPIRE', unread, text(lifetime + DAY)) end
  return done('stored', offer(n))
end

-- Returns signal and its JSON, expired, or waiting.
if verb == 'take' then
  local id, token, names, expires, expire, job = unpack(ARGV, 3)
  if not wait(id) then
    redis.call('HSET', box, 'w:' .. id, table.concat({number(), text(now), expires, names}, ' '), 'j:' .. id, job)
    redis.call('ZADD', waits, text(now + MINUTE), digest .. ' ' .. id)
    add('waits', 1)
  end
  local place, since = wait(id)
  redis.call('HSET', box, 't:' .. id, token, 'w:' .. id, table.concat({place, text(since), expires, names}, ' '))
  local n, oldest = aside(id), nil
  for name in string.gmatch(n and '' or names, '%S+') do
    local head = first('s', name)
    if head and inTime(select(2, signal(head)), tonumber(expires)) and (not n or head < n) then n, oldest = head, name end
    redis.call('ZADD', lines, 0, 'w ' .. name .. ' ' .. place .. ' ' .. id)
  end
  if oldest then setAside(id, oldest, n) end
  if n then return done('signal', get('s:' .. n)) end
  if expire == '1' then dropWait(id) end
  return done(expire == '1' and 'expired' or 'waiting')
end

-- Ends a wait, unless a token is given and it has taken since. name and read are those of the signal that its job has, if any.
-- Returns ok, and then any wait that has been given the signal which this one did not read.
if verb == 'withdraw' then
  local id, token, name, read = unpack(ARGV, 3)
  if not wait(id) or token ~= '' and get('t:' .. id) ~= token then return {'ok'} end
  local n, next = aside(id), {}
  if n then
    local itsName, _, itsID = signal(n)
    if itsName == name and itsID == read then dropSignal(n) else next = {offer(n)} end
  end
  dropWait(id)
  return done('ok', unpack(next))
end

-- Puts off the sweep's next look at a wait, for longer every time. Returns gone; or aside or waiting, and the wait.
if verb == 'look' then
  local id = ARGV[3]
  local _, since = wait(id)
  if not since then
    redis.call('ZREM', waits, digest .. ' ' .. id)
    return {'gone'}
  end
  local n, asideSince = aside(id)
  local delay = n and math.min(math.max(now - asideSince, SOON), 10 * MINUTE) or math.min(math.max(now - since, MINUTE), DAY)
  redis.call('ZADD', waits, text(now + delay), digest .. ' ' .. id)
  return {n and 'aside' or 'waiting', id, get('t:' .. id), get('j:' .. id)}
end

-- Drops a signal whose time is up, unless it is set aside. Returns kept; or expired, and its JSON unless that has gone by itself.
local n = ARGV[3]
local name, expiry = signal(n), tonumber(redis.call('ZSCORE', unread, digest .. ' ' .. n) or '')
if not expiry or expiry > now then return {'kept'} end
if not name then
  redis.call('ZREM', unread, digest .. ' ' .. n)
  return {'expired'}
elseif redis.call('ZREM', lines, 's ' .. name .. ' ' .. n) == 0 then
  redis.call('ZADD', unread, text(now + MINUTE), digest .. ' ' .. n)
  redis.call('PEXPIRE', unread, text(math.max(redis.call('PTTL', unread), DAY)))
  return {'kept'}
end
local json = get('s:' .. n)
dropSignal(n)
return done('expired', json)
