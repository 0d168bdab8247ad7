-- Changes the tally of dead letters; see tally.go. KEYS: the tally. ARGV: its life, then either
--   note, a sequence, its kind and its time of death; or
--   save, the last sequence that is counted, then each kind and its row.
-- Returns 1.
local key, life, verb, sequence = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3])
local through, kinds = unpack(redis.call('HMGET', key, 'through', 'kinds'))
through, kinds = tonumber(through) or 0, tonumber(kinds) or 0
local function text(n) return string.format('%d', n) end

if verb == 'save' then
  local fields = redis.call('HGETALL', key)
  for i = 1, #fields, 2 do
    if (tonumber(fields[i]) or 0) <= sequence then redis.call('HDEL', key, fields[i]) end
  end
  for i = 4, #ARGV, 2 do redis.call('HSET', key, ARGV[i], ARGV[i + 1]) end
  through, kinds = sequence, (#ARGV - 3) / 2
elseif sequence > through and sequence - through <= MOST_NOTES then
  redis.call('HSET', key, ARGV[3], ARGV[5] .. ARGV[4])
end

-- Workers' notes come in any order, and wait under their sequences until all before them are counted.
local note = redis.call('HGET', key, text(through + 1))
while note and kinds < MOST_KINDS do
  through = through + 1
  local died, kind = string.sub(note, 1, 19), string.sub(note, 20)
  local count, first, last, newest = string.match(redis.call('HGET', key, kind) or '', '(%d+) (%d+) (%d+) (%d+)')
  if not count then count, first, last, kinds = 0, died, died, kinds + 1 end
  if died < first then first = died end
  if died >= last then last, newest = died, text(through) end
  redis.call('HSET', key, kind, table.concat({text(count + 1), first, last, newest}, ' '))
  redis.call('HDEL', key, text(through))
  note = redis.call('HGET', key, text(through + 1))
end
redis.call('HSET', key, 'through', text(through), 'kinds', text(kinds))
redis.call('PEXPIRE', key, life)
return 1
