-- Changes the tally of dead letters; see tally.go. KEYS: the tally. ARGV: its life, then either
--   note, a sequence, its kind and its time of death; or
--   save, the last sequence that is counted, then each kind and its row.
-- Returns 1.
local key, life, verb, sequence = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3])
local stored = redis.call('HMGET', key, 'began', 'from', 'through', 'kinds')
local began, from = tonumber(stored[1]) or sequence, tonumber(stored[2]) or sequence
local through, kinds = tonumber(stored[3]) or sequence - 1, tonumber(stored[4]) or 0
local function text(n) return string.format('%d', n) end

local function count(at, died, kind)
  local n, first, last, newest = string.match(redis.call('HGET', key, kind) or '', '(%d+) (%d+) (%d+) (%d+)')
  if not n then n, first, last, newest, kinds = 0, died, died, at, kinds + 1 end
  if died < first then first = died end
  if died > last or died == last and at > tonumber(newest) then last, newest = died, at end
  redis.call('HSET', key, kind, table.concat({text(n + 1), first, last, text(tonumber(newest))}, ' '))
end

if verb == 'save' then
  local fields = redis.call('HGETALL', key)
  for i = 1, #fields, 2 do
    if (tonumber(fields[i]) or 0) <= sequence then redis.call('HDEL', key, fields[i]) end
  end
  for i = 4, #ARGV, 2 do redis.call('HSET', key, ARGV[i], ARGV[i + 1]) end
  began, from, through, kinds = 0, 0, sequence, (#ARGV - 3) / 2
elseif sequence < began and began - sequence <= MOST_NOTES and kinds < MOST_KINDS then -- the first note overtook it
  if redis.call('HSET', key, ARGV[3], '') == 1 then count(sequence, ARGV[5], ARGV[4]) end
  from = math.min(from, sequence)
elseif sequence > through and sequence - through <= MOST_NOTES then
  redis.call('HSET', key, ARGV[3], ARGV[5] .. ARGV[4])
end

-- Workers' notes come in any order, and wait under their sequences until all before them are counted.
local note = redis.call('HGET', key, text(through + 1))
while note and kinds < MOST_KINDS do
  through = through + 1
  count(through, string.sub(note, 1, 19), string.sub(note, 20))
  redis.call('HDEL', key, text(through))
  note = redis.call('HGET', key, text(through + 1))
end
redis.call('HSET', key, 'began', text(began), 'from', text(from), 'through', text(through), 'kinds', text(kinds))
redis.call('PEXPIRE', key, life)
return 1
