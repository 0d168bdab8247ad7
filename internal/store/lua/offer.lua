-- One offer: a task that waits for a taker, is with one, or has ended. It lies in its job's shard, so each verb sees how the job stands.
-- KEYS: the offer; its job; the ready and the taken offers of its name; the shard's offers by when the sweep should look.
-- ARGV: a verb, the offer's id, then what the verb names below. Returns {verdict, field, value, ...}.
--
-- The hash has:
--
--   entry, field   its member of the three sets; the job's field that must name it
--   terms, input   see record.Terms; the input goes when the offer ends
--   lease, limit   how long a beat keeps it; the time limit of each take, or 0
--   wanted         until when its job has use for it, or 0
--   life, first    how long after its first use the key holds, or 0 if no call may be repeated; that first use
--   repeats, known, undoing   see record.Offer
--   gate, sync     the dependency that must admit each take, or ''; a take must be in Redis's log before its taker has it
--   state          ready, taken, ended, or done once the job has its end and only a repeated finish needs it
--   since          when it was offered, which is its place among the ready
--   held, in_line  until when a take is put off; see graph.Delay
--   token, door, taken, expires, beaten   the last take's secret, its transport, its time and the end of its lease; whether it has had a beat
--   told           when a beat first said to stop
--   takes, lost, losses, mark   its takers; those that died; those of them in a row; the progress at the last loss
--   progress, kind, outcome, size, ended
local offer, job, ready, taken, due = unpack(KEYS)
local verb, id = ARGV[1], ARGV[2]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local SOON, MINUTE, HOUR = 2000, 60000, 3600000

local o, names = {}, {'entry', 'field', 'lease', 'limit', 'wanted', 'life', 'first', 'repeats', 'known', 'undoing', 'gate', 'state', 'since', 'held', 'in_line',
  'token', 'door', 'taken', 'expires', 'beaten', 'told', 'takes', 'lost', 'losses', 'mark', 'kind', 'size', 'ended'}
for i, value in ipairs(redis.call('HMGET', offer, unpack(names))) do o[names[i]] = value end

local function number(field) return tonumber(o[field]) or 0 end
local function set(...)
  local fields = {...}
  for i = 2, #fields, 2 do
    if type(fields[i]) == 'number' then fields[i] = string.format('%d', fields[i]) end
    o[fields[i - 1]] = fields[i]
  end
  redis.call('HSET', offer, unpack(fields))
end
local function score(key, at) redis.call('ZADD', key, string.format('%d', at), o.entry) end

-- reply has the small fields, and those of the large ones that are named.
local function reply(verdict, ...)
  local fields = {verdict}
  for _, name in ipairs({'state', 'kind', 'first', 'held', 'in_line', 'token', 'taken', 'takes', 'lost', 'losses', 'size', 'ended', 'lease', 'limit', ...}) do
    local value = o[name]
    if value == nil then value = redis.call('HGET', offer, name) end
    if value then fields[#fields + 1], fields[#fields + 2] = name, value end
  end
  return fields
end

local function named(field)
  unpackJob(job)
  local effect = redis.pcall('HGET', job, field)
  return type(effect) == 'string' and string.find(effect, id, 1, true)
end

-- standing is live; dead; stopping, if the job wants no more work but would record an outcome; or over.
local function standing()
  if not named(o.field) then return 'over' end
  local status = redis.call('HGET', job, 'status')
  if status == 'cancelled' or status == 'discarded' or number('wanted') > 0 and now >= number('wanted') then return 'stopping' end
  if o.undoing ~= '1' and redis.call('HEXISTS', job, ENDING_FIELD) + redis.call('HEXISTS', job, UNDOING_FIELD) > 0 then return 'stopping' end
  return status == 'dead' and 'dead' or 'live'
end

local function called() return o.repeats == '1' or number('takes') > 0 end
local function mayCall() return not called() or now < number('first') + number('life') end
local function deadline() return number('limit') > 0 and number('taken') + number('limit') or math.huge end
local function keepProgress(progress) if progress ~= '' then set('progress', progress) end end

local function makeReady()
  set('state', 'ready')
  score(ready, number('since'))
  score(due, now + MINUTE)
end

local function renew(door)
  set('door', door, 'expires', now + number('lease'))
  score(due, math.min(number('expires'), deadline()))
end

local function close(kind)
  set('state', 'ended', 'kind', kind, 'ended', now)
  redis.call('HDEL', offer, 'input')
  score(due, now + SOON)
  redis.call('ZREM', ready, o.entry)
  redis.call('ZREM', taken, o.entry)
end

local function putBack()
  makeReady()
  redis.call('ZREM', taken, o.entry)
end

-- Returns ok or lost.
if verb == 'put' then
  if o.state then return {'ok'} end
  if redis.pcall('HGET', job, 'token') ~= ARGV[3] then return {'lost'} end
  set('since', now, unpack(ARGV, 4))
  makeReady()
  return {'ok'}
end

-- For the job. Returns missing; changed if another has stored its end meanwhile; open; or ended, with an outcome of up to most bytes.
if verb == 'look' then
  local field, recall, most = unpack(ARGV, 3)
  if not o.state or o.state == 'done' then return {named(field) and 'missing' or 'changed'} end
  if o.state == 'ready' and recall ~= 'none' or o.state == 'taken' and recall == 'all' then close('left') end
  if o.state == 'taken' and recall ~= 'none' then set('wanted', 0) end -- it is kept for a replay, which renews the deadline
  if o.state ~= 'ended' then return {'open'} end
  return reply('ended', 'progress', number('size') <= tonumber(most) and 'outcome' or nil)
end

-- Returns ok, or stop if a taker that has it is told to.
if verb == 'read' then
  local stands = o.state == 'taken' and standing()
  return reply((stands == 'live' or stands == 'dead') and 'ok' or 'stop', 'terms', ARGV[3] == '1' and 'progress' or nil)
end

-- Returns taken; guarded if the caller must ask first; ended; or no.
if verb == 'take' then
  local entry, token, door, cleared = unpack(ARGV, 3)
  if o.state == 'taken' and o.token == token then -- sent again, as in a failover, so its taker has yet to get it
    renew(door)
    return reply('taken', 'terms', 'input', 'progress', 'sync')
  end
  if not o.state then redis.call('ZREM', ready, entry) end
  if o.state ~= 'ready' or number('held') > now then return {'no'} end
  if standing() ~= 'live' or not mayCall() then
    close('left')
    return reply('ended')
  end
  if cleared ~= '1' and (o.gate ~= '' or number('losses') >= SUSPECT_LOSSES) then return reply('guarded', 'terms') end
  if not called() and o.known ~= '1' then set('first', now) end
  set('state', 'taken', 'token', token, 'taken', now, 'takes', number('takes') + 1, 'beaten', 0, 'held', 0, 'in_line', 0)
  renew(door)
  score(taken, now)
  redis.call('ZREM', ready, o.entry)
  return reply('taken', 'terms', 'input', 'progress', 'sync')
end

if verb == 'hold' then
  if o.state ~= 'ready' then return {'no'} end
  set('held', now + ARGV[3], 'in_line', ARGV[4])
  score(ready, number('held'))
  return {'ok'}
end

if verb == 'release' then
  if o.state ~= 'ready' or o.gate ~= ARGV[3] then return {'no'} end
  set('held', 0, 'in_line', 0)
  score(ready, number('since'))
  return {'ok'}
end

-- Returns ok, or moved if the progress is new; stop, after which a finish may still count; timeout; or stale.
if verb == 'beat' then
  local token, door, progress = unpack(ARGV, 3)
  if o.state ~= 'taken' or o.token ~= token then return {'stale'} end
  local stands, moved = standing(), progress ~= '' and redis.call('HGET', offer, 'progress') ~= progress
  if stands == 'over' then return {'stale'} end
  keepProgress(progress)
  if now >= deadline() then
    close('timeout')
    return reply('timeout', 'terms')
  end
  set('beaten', 1)
  if stands == 'stopping' and not o.told then set('told', now) end
  renew(door)
  return reply(stands == 'stopping' and 'stop' or moved and 'moved' or 'ok', 'terms')
end

-- Returns ended; ready or begun, for one that is given back; again; no_room; unread, if it has no outcome; or stale.
if verb == 'finish' then
  local token, kind, outcome, progress = unpack(ARGV, 3)
  if o.token ~= token then return {'stale'} end
  if o.kind == 'result' or o.kind == 'error' or kind == 'unstarted' and o.beaten == 'back' then return {'again'} end
  if o.state ~= 'taken' then return {'stale'} end
  if kind == 'unstarted' then
    if o.beaten == '1' then return {'begun'} end
    set('takes', number('takes') - 1, 'beaten', 'back')
    putBack()
    return {'ready'}
  end
  if standing() == 'over' then return {'stale'} end
  if outcome == '' then return {'unread'} end
  if full and #outcome > LARGE_JOB * 16 then return {'no_room'} end
  keepProgress(progress)
  set('outcome', outcome, 'size', #outcome)
  close(kind)
  return {'ended'}
end

-- The sweep's look. A lease runs out only in the eyes of one who could have had its beats: steady says for how long that is so at each door.
-- Returns gone; taken; waiting; ended; timeout; or lost, after which it is ready again or has ended.
local entry, steadyHTTP, steadyNATS = o.entry or ARGV[3], unpack(ARGV, 4)
if not o.state or o.state == 'done' or not named(o.field) then
  if o.kind == 'result' or o.kind == 'error' then
    set('state', 'done')
    redis.call('PEXPIRE', offer, HOUR)
    redis.call('HDEL', offer, 'entry', 'field', 'terms', 'outcome', 'progress', 'lease', 'limit', 'wanted', 'life', 'first', 'repeats', 'known', 'undoing', 'gate', 'sync',
      'since', 'held', 'in_line', 'door', 'taken', 'expires', 'beaten', 'told', 'takes', 'lost', 'losses', 'mark', 'size', 'ended')
  else
    redis.call('DEL', offer)
  end
  for _, key in ipairs({ready, taken, due}) do redis.call('ZREM', key, entry) end
  return {'gone'}
elseif o.state == 'ended' then
  score(due, now + math.min(math.max(now - number('ended'), SOON), 10 * MINUTE))
  return reply('ended')
elseif o.state == 'ready' and (standing() ~= 'live' or not mayCall()) then
  close('left')
  return reply('ended')
elseif o.state == 'ready' then
  score(due, now + math.min(math.max(now - number('since'), MINUTE), HOUR))
  return {'waiting'}
elseif now >= deadline() and deadline() <= number('expires') then
  close('timeout')
  return reply('timeout', 'terms')
elseif now < number('expires') then
  return {'taken'}
elseif tonumber(o.door == 'http' and steadyHTTP or steadyNATS) < number('lease') then
  score(due, now + 1000)
  return {'taken'}
end

local mark = redis.sha1hex(redis.call('HGET', offer, 'progress') or '')
set('lost', number('lost') + 1, 'losses', (o.mark or mark) == mark and number('losses') + 1 or 1, 'mark', mark)
if number('losses') >= MOST_LOSSES or number('lost') >= 4 * MOST_LOSSES then
  close('crash')
elseif standing() ~= 'live' or not mayCall() then
  close('left')
else
  putBack()
end
return reply('lost', 'terms')
