-- The tickets of admitted jobs: the lines of their keys, and their tenants' shares. See lines.go.
-- KEYS: those named below; for take, the taker's last reply. ARGV: a verb, then what it names below.
--
--   tickets   hash: each ticket's entry; under "h LINE", the ticket that holds a line; the counter n; count, which includes the pending
--   lanes     hash: by lane, its numbers          shares    hash: by "LANE TENANT", its numbers
--   pending   "GRAPH SEQUENCE APPLICATION", until no earlier message of the graph is left in the stream
--   waiting   "LINE RANK TICKET", behind the holder
--   ready     "LANE TENANT RANK TICKET"           turns     "LANE RUNNING TICK TENANT", of the tenants that have a ready ticket
--   timers    tickets, by when they become ready
--   lengths   lines, by how many tickets wait     blocked   lines, by when their holder died
--
-- Each key has a member "" for as long as there is any ticket, since a migrating slot refuses a key that vanishes in mid-script.
local tickets, lanes, shares, pending, waiting, ready, turns, timers, lengths, blocked = unpack(KEYS)
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local format, match, concat = string.format, string.match, table.concat
local NONE, MOST, GATHER = '-', 1000, 500

local stored = redis.call('HMGET', tickets, 'n', 'count')
local counter, count, exists = tonumber(stored[1]) or 0, tonumber(stored[2]) or 0, stored[1]
if not exists and ARGV[1] ~= 'tickets' then return ARGV[1] == 'look' and {{}, {}} or '' end

-- Writes gather, and go in one command for each key before that is read. false deletes.
local changes = {}
local function put(key, member, value)
  local some = changes[key]
  if not some then
    some = {}
    changes[key] = some
  end
  some[member] = value
end
local function flush(key)
  local some, isHash = changes[key], key == tickets or key == lanes or key == shares
  if not some then return end
  changes[key] = nil
  local set, gone, s, g = {}, {}, 0, 0
  for member, value in pairs(some) do
    if not value then
      g = g + 1
      gone[g] = member
    elseif isHash then
      set[s + 1], set[s + 2], s = member, value, s + 2
    else
      set[s + 1], set[s + 2], s = value, member, s + 2
    end
  end
  for i = 1, s, MOST do redis.call(isHash and 'HSET' or 'ZADD', key, unpack(set, i, math.min(i + MOST - 1, s))) end
  for i = 1, g, MOST do redis.call(isHash and 'HDEL' or 'ZREM', key, unpack(gone, i, math.min(i + MOST - 1, g))) end
end
local function under(key, prefix, limit)
  flush(key)
  return redis.call('ZRANGE', key, '[' .. prefix .. ' ', '(' .. prefix .. '!', 'BYLEX', 'LIMIT', '0', limit)
end
local function lastUnder(key, prefix)
  flush(key)
  return redis.call('ZRANGE', key, '(' .. prefix .. '!', '[' .. prefix .. ' ', 'BYLEX', 'REV', 'LIMIT', '0', '1')[1]
end

-- tick only grows, and keeps up with the stamps that it is given.
local function tick(stamp)
  counter = math.max(counter + 1, tonumber(stamp or 0))
  return format('%016d', counter)
end

local laneRows, shareRows, entries, lineLengths, readied = {}, {}, {}, {}, {}

-- fetch reads many fields of tickets in one command, for field to find.
local fetched = {}
local function fetch(names)
  for first = 1, #names, MOST do
    for i, value in ipairs(redis.call('HMGET', tickets, unpack(names, first, math.min(first + MOST - 1, #names)))) do
      local name = names[first + i - 1]
      if fetched[name] == nil then fetched[name] = value end
    end
  end
end
local function field(name)
  if fetched[name] == nil then fetched[name] = redis.call('HGET', tickets, name) end
  return fetched[name]
end

local function laneOf(name)
  local row = laneRows[name]
  if not row then
    local a, b, c, d, e, f = match(redis.call('HGET', lanes, name) or '0 0 0 0 0 0', '(%S+) (%S+) (%S+) (%S+) (%S+) (%S+)')
    row = {pending = a + 0, pendingBytes = b + 0, ready = c + 0, lined = d + 0, blocked = e + 0, bytes = f + 0}
    laneRows[name] = row
  end
  return row
end
local function turnOf(row) return row.ready > 0 and format('%s %08d %s %s', row.lane, row.running, row.tick, row.tenant) end
local function shareOf(lane, tenant)
  local name = lane .. ' ' .. tenant
  local row = shareRows[name]
  if not row then
    local a, b, c = match(redis.call('HGET', shares, name) or '0 0 ', '(%S+) (%S+) (%S*)')
    row = {lane = lane, tenant = tenant, ready = a + 0, running = b + 0, tick = c ~= '' and c or tick()}
    row.turn, shareRows[name] = turnOf(row), row
  end
  return row
end
local function holderOf(line) return field('h ' .. line) end
local function setHolder(line, ticket)
  fetched['h ' .. line] = ticket
  put(tickets, 'h ' .. line, ticket)
end
local function lengthen(line, change)
  local length = (lineLengths[line] or tonumber(redis.call('ZSCORE', lengths, line) or 0)) + change
  lineLengths[line] = length
  put(lengths, line, length > 0 and length)
end

-- A ticket's size counts against its lane's backlog until it is first taken. quiet is when its debounce ends, and
-- burst when that began. verdict is "", or why the job is passed over and the ticket that stands for it.
local function entry(ticket)
  local t = entries[ticket]
  if t == nil then
    local text = field(ticket)
    t = false
    if text then
      local state, token, size, rank, lane, tenant, line, sequence, quiet, burst, verdict =
        match(text, '^(%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (.*)')
      t = {ticket = ticket, state = state, rank = rank, size = size, token = token, lane = lane, tenant = tenant, line = line,
        sequence = sequence, quiet = quiet, burst = burst, verdict = verdict, changed = false}
    end
    entries[ticket] = t
  end
  return t
end

-- index adds a ticket to all that its state puts it in, or for a sign of -1 takes it out.
local function index(t, sign, due)
  local state, value = t.state, sign > 0 and '0'
  if state == 'ready' then
    local share, lane = shareOf(t.lane, t.tenant), laneOf(t.lane)
    share.ready, lane.ready = share.ready + sign, lane.ready + sign
    put(ready, t.lane .. ' ' .. t.tenant .. ' ' .. t.rank .. ' ' .. t.ticket, value)
    if value then readied[t.lane] = true end
  elseif state == 'taken' then
    local share = shareOf(t.lane, t.tenant)
    share.running = share.running + sign
    put(timers, t.ticket, value and due)
  elseif state == 'timed' or state == 'quiet' then
    put(timers, t.ticket, value and due)
  elseif state == 'lined' then
    local lane = laneOf(t.lane)
    lane.lined = lane.lined + sign
    lengthen(t.line, sign)
    put(waiting, t.line .. ' ' .. t.rank .. ' ' .. t.ticket, value)
  elseif state == 'blocked' then
    local lane = laneOf(t.lane)
    lane.blocked = lane.blocked + sign
    put(blocked, t.line, value and format('%d', now))
  end
end
local function move(t, state, due)
  if t.state ~= 'new' then index(t, -1) end
  t.state, t.token, t.changed = state, NONE, true
  if state ~= 'new' then index(t, 1, due) end
end
local function uncount(t)
  if t.size == '0' then return end
  local lane = laneOf(t.lane)
  lane.bytes, t.size = lane.bytes - t.size, '0'
end

local function hold(t)
  if t.line ~= NONE then setHolder(t.line, t.ticket) end
  move(t, t.quiet == '0' and 'ready' or 'quiet', t.quiet)
end
local function ticketIn(member) return member and entry(match(member, '^%S+ %S+ (.*)')) end
local function lastOf(line) return ticketIn(lastUnder(waiting, line)) or entry(holderOf(line)) end

local function leaveLine(t)
  local line, held = t.line, t.state ~= 'lined' and t.state ~= 'new'
  move(t, 'new')
  uncount(t)
  t.line = NONE
  if not held or line == NONE then return end
  local next = ticketIn(under(waiting, line, '1')[1])
  if next then hold(next) else setHolder(line, false) end
end
local function drop(t)
  leaveLine(t)
  entries[t.ticket], count = false, count - 1
  put(tickets, t.ticket, false)
end

-- close gives a ticket to the lane from which jobs are ended without a slot.
local function close(t, verdict)
  move(t, 'new')
  uncount(t)
  t.lane, t.tenant, t.verdict = match(t.lane, '^[^~]+') .. '~close', NONE, verdict
  move(t, 'ready')
end
local function passOver(t, why, other)
  leaveLine(t)
  close(t, why .. ' ' .. other.ticket)
end

local function stampOf(t) return string.sub(t.ticket, 1, 16) end

-- enter takes the parts of an application. For a job that has begun, busy is "front", and it is never passed over.
-- Nor is a job skipped for the ticket that is excused: it waits behind that, and stands for those that come later.
local APPLICATION = '(%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (.*)'
local function enter(sequence, busy, debounce, atMost, size, lane, tenant, line, ticket, excused)
  if entry(ticket) then return end
  local t = {ticket = ticket, state = 'new', rank = '', size = size, token = NONE, lane = lane, tenant = tenant, line = line,
    sequence = sequence, quiet = '0', burst = '0', verdict = '', changed = true}
  local row = laneOf(lane)
  -- Lines are entered in the stream's order. Other tickets come as their workers get to them.
  t.rank = busy == 'front' and 'a' .. stampOf(t) or 'b' .. (line == NONE and stampOf(t) or tick(stampOf(t)))
  entries[ticket], count, row.bytes = t, count + 1, row.bytes + size
  local holder = line ~= NONE and holderOf(line)
  if busy ~= 'front' and (busy ~= 'queue' or debounce ~= '0') then
    -- The earlier of two clocks, so that NATS's cannot make a debounce longer.
    local accepted = math.min(math.floor(stampOf(t) / 1000), now)
    local last, burst = holder and lastOf(line), accepted
    if last and last.rank > 'b' and (last.state == 'lined' and busy == 'latest' or
      (last.state == 'lined' or last.state == 'quiet') and last.quiet + 0 > accepted) then
      -- A late copy of the application of a job that has ended must not push a newer one out.
      if sequence < last.sequence and ticket < last.ticket then return passOver(t, 'replaced', last) end
      passOver(last, 'replaced', t)
      burst, holder = last.burst ~= '0' and last.burst + 0 or accepted, holderOf(line)
      last = holder and busy == 'skip' and lastOf(line)
    end
    if last and busy == 'skip' and last.ticket ~= excused then return passOver(t, 'busy', last) end
    if debounce ~= '0' then
      t.burst, t.quiet = format('%d', burst), format('%d', math.min(accepted + debounce, atMost ~= '0' and burst + atMost or math.huge))
    end
  end
  if busy == 'front' and line ~= NONE then
    -- Such jobs come together and in any order, so the first waits a moment for an older one.
    local other = holder and entry(holder)
    if other and other.state == 'quiet' and other.rank > t.rank then
      move(other, 'lined')
      holder = false
    end
    if not holder then t.quiet = format('%d', now + GATHER) end
  end
  if holder then move(t, 'lined') else hold(t) end
end

local function countPending(lane, n, bytes)
  local row = laneOf(lane)
  row.pending, count = row.pending + n, count + n
  row.pendingBytes = row.pending > 0 and math.max(row.pendingBytes + bytes, 0) or 0
end

local function done(reply)
  if count == 0 then
    redis.call('DEL', unpack(KEYS, 1, 10))
    return reply
  end
  for ticket, t in pairs(entries) do
    if t and t.changed then
      put(tickets, ticket, concat({t.state, t.token, t.size, t.rank, t.lane, t.tenant, t.line, t.sequence, t.quiet, t.burst, t.verdict}, ' '))
    end
  end
  for name, r in pairs(laneRows) do
    local text = format('%d %d %d %d %d %d', r.pending, r.pendingBytes, r.ready, r.lined, r.blocked, r.bytes)
    put(lanes, name, text ~= '0 0 0 0 0 0' and text)
  end
  for name, r in pairs(shareRows) do
    local turn = turnOf(r)
    if r.turn then put(turns, r.turn, false) end
    if turn then put(turns, turn, '0') end
    put(shares, name, r.ready + r.running > 0 and format('%d %d %s', r.ready, r.running, r.tick))
  end
  if counter ~= tonumber(stored[1]) or count ~= tonumber(stored[2]) then
    put(tickets, 'n', format('%d', counter))
    put(tickets, 'count', format('%d', count))
  end
  for i = 1, 10 do flush(KEYS[i]) end
  return reply
end

-- Settles each graph's pending tickets up to a sequence, and makes ready those whose time has come.
-- ARGV: graphs and sequences. Returns the lanes' numbers, and "GRAPH SEQUENCE" for the last that each graph has pending.
if ARGV[1] == 'look' then
  for i = 2, #ARGV, 2 do
    local members = redis.call('ZRANGE', pending, '[' .. ARGV[i] .. ' ', '(' .. ARGV[i] .. ' ' .. ARGV[i + 1] .. '!', 'BYLEX', 'LIMIT', 0, MOST)
    local applications, names, pattern = {}, {}, '^(%S+) ' .. APPLICATION
    for n, member in ipairs(members) do
      local parts = {match(member, pattern, #ARGV[i] + 2)}
      applications[n], names[2 * n - 1], names[2 * n] = parts, parts[9], 'h ' .. parts[8]
    end
    fetch(names)
    if #members > 0 then redis.call('ZREM', pending, unpack(members)) end
    for _, parts in ipairs(applications) do
      countPending(parts[6], -1, -parts[5])
      enter(unpack(parts))
    end
  end
  flush(timers)
  for _, ticket in ipairs(redis.call('ZRANGEBYSCORE', timers, '-inf', now, 'LIMIT', 0, MOST)) do
    if entry(ticket) then move(entry(ticket), 'ready') else put(timers, ticket, false) end
  end
  done()
  local last, member = {}, count > 0 and redis.call('ZRANGE', pending, '(', '+', 'BYLEX', 'LIMIT', 0, 1)[1]
  while member do
    local graph = match(member, '^%S+')
    last[#last + 1] = match(lastUnder(pending, graph), '^%S+ %S+')
    member = redis.call('ZRANGE', pending, '(' .. graph .. '!', '+', 'BYLEX', 'LIMIT', 0, 1)[1]
  end
  return {count > 0 and redis.call('HGETALL', lanes) or {}, last}
end

-- Gives each slot to the tenant with the fewest jobs running, and among equals to the one that has waited longest.
-- ARGV: lane, how many, a token, for how long. Returns each ticket and its verdict, on lines.
if ARGV[1] == 'take' then
  local lane, left, token, due = ARGV[2], tonumber(ARGV[3]), ARGV[4], format('%d', now + ARGV[5])
  local taken, rows, members, names = {}, {}, {}, {}
  if redis.call('GETRANGE', KEYS[11], 0, #token - 1) == token then return redis.call('GETRANGE', KEYS[11], #token, -1) end
  for i, member in ipairs(under(turns, lane, ARGV[3])) do
    rows[i] = shareOf(lane, match(member, '%S+$'))
    rows[i].given = 0
  end
  repeat
    local level = math.huge
    for _, r in ipairs(rows) do
      if r.given < r.ready then level = math.min(level, r.running + r.given) end
    end
    for _, r in ipairs(rows) do
      if left > 0 and r.given < r.ready and r.running + r.given == level then r.given, left = r.given + 1, left - 1 end
    end
  until left == 0 or level == math.huge
  for _, r in ipairs(rows) do
    if r.given > 0 then
      r.tick = tick()
      for _, member in ipairs(under(ready, lane .. ' ' .. r.tenant, r.given)) do
        local n = #names + 1
        members[n], names[n] = member, match(member, '^%S+ (.*)', #lane + #r.tenant + 3)
      end
      r.ready, r.running = r.ready - r.given, r.running + r.given
    end
  end
  if #names == 0 then return '' end
  -- This is move and uncount, for the price of one match: every job comes this way.
  local row, texts, times, start, closes = laneOf(lane), {}, {}, 'taken ' .. token .. ' 0 ', match(lane, '~close$')
  for n, text in ipairs(redis.call('HMGET', tickets, unpack(names))) do
    local size, at = match(text, '^%S+ %S+ (%S+) ()')
    local ticket = names[n]
    row.bytes, texts[2 * n - 1], texts[2 * n], times[2 * n - 1], times[2 * n] = row.bytes - size, ticket, start .. string.sub(text, at), due, ticket
    taken[2 * n - 1], taken[2 * n] = ticket, closes and entry(ticket).verdict or ''
  end
  row.ready = row.ready - #names
  redis.call('HSET', tickets, unpack(texts))
  redis.call('ZADD', timers, unpack(times))
  redis.call('ZREM', ready, unpack(members))
  taken = concat(taken, '\n')
  redis.call('SET', KEYS[11], token .. taken, 'PX', ARGV[5])
  return done(taken)
end

-- Changes each of a group of tickets. ARGV, for each: a verb, the ticket, the token of its take or "", and a detail.
-- Returns for each the lanes in which this run has made a ticket ready.
if not exists then
  for i = 1, 3 do redis.call('HSET', KEYS[i], '', '') end
  for i = 4, 10 do redis.call('ZADD', KEYS[i], (KEYS[i] == timers or KEYS[i] == blocked) and '+inf' or 0, '') end
end
local names, applied = {}, {}
for i = 2, #ARGV, 4 do
  if ARGV[i] ~= 'apply' then names[#names + 1] = ARGV[i + 1] end
end
fetch(names)
for i = 2, #ARGV, 4 do
  local verb, ticket, token, detail = unpack(ARGV, i, i + 3)
  local t = verb ~= 'apply' and entry(ticket)
  if verb == 'apply' then -- which has a lane and a size in place of the ticket and the token
    local some = applied[ticket] or {bytes = 0}
    applied[ticket], some.bytes, some[#some + 1], some[#some + 2] = some, some.bytes + token, '0', detail
  elseif verb == 'enter' or verb == 'offer' and not t then
    enter('0', match(detail, APPLICATION))
  elseif verb == 'close' then
    if not t then enter('0', match(detail, APPLICATION)) end
    t = entry(ticket)
    -- A holder that has begun keeps its line until its run has stopped.
    if t.state == 'lined' then leaveLine(t) end
    close(t, t.verdict)
  elseif not t or token ~= '' and t.token ~= token then -- it has been offered or taken since
  elseif verb == 'offer' then
    if t.state ~= 'lined' and t.state ~= 'quiet' then move(t, 'ready') end
  elseif verb == 'later' then
    move(t, detail == '0' and 'ready' or 'timed', format('%d', now + detail))
  elseif verb == 'renew' then
    put(timers, ticket, format('%d', now + detail))
  elseif verb == 'rest' then
    move(t, 'resting')
  elseif verb == 'block' then
    move(t, t.line == NONE and 'resting' or 'blocked')
  else -- leave, and again with a new application
    drop(t)
    if verb == 'again' then
      local parts = {match(detail, APPLICATION)}
      parts[#parts + 1] = match(t.verdict, '^busy (.*)')
      enter(t.sequence, unpack(parts))
    end
  end
end
for lane, some in pairs(applied) do
  local added = redis.call('ZADD', pending, unpack(some))
  countPending(lane, added, math.floor(some.bytes * added / (#some / 2))) -- an estimate if some were there already
end
local replies = {}
names = {}
for name in pairs(readied) do names[#names + 1] = name end
names = concat(names, ' ')
for i = 1, (#ARGV - 1) / 4 do replies[i] = names end
return done(replies)
