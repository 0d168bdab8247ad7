-- Takes the jobs that overdue.lua found, and puts off the next look at each, for longer every time.
-- It passes over a job whose entry has changed since, as when another sweeper was quicker.
-- KEYS: indexes, then the jobs. ARGV: the arguments named below, then each job's index, id and score.
-- Returns {id, ack subject, times swept, the sequence that it is behind, ...}.
local queue, firstDelay, longestDelay, nextSequence = unpack(ARGV, 1, 4)
local found = {}
for i = 1, #KEYS - 6 do
  local key, from, id, score = KEYS[i + 6], unpack(ARGV, 3 * i + 2, 3 * i + 4)
  if tonumber(redis.call('ZSCORE', index[from], id) or '') == tonumber(score) then
    unpackJob(key)
    local status, ackSubject, sweeps, jobsQueue, behind = unpack(redis.pcall('HMGET', key, 'status', 'carrier', 'sweeps', 'queue', 'behind'))
    local to = status and jobsQueue == queue and after(moves.sweep, status)
    if to then
      sweeps = (tonumber(sweeps) or 0) + 1
      redis.call('HSET', key, 'sweeps', sweeps)
      -- A message that is recalled goes ahead of the next fresh one.
      if ackSubject and ackSubject ~= '' and sweeps == 1 then redis.call('HSET', key, 'behind', nextSequence) end
      setStatus(key, id, status, to, now + math.min(firstDelay * 2 ^ math.min(sweeps - 1, 20), tonumber(longestDelay)))
      found[#found + 1], found[#found + 2], found[#found + 3], found[#found + 4] = id, ackSubject or '', sweeps, tonumber(behind) or 0
    end
    if index[from] ~= index[to] and index[from] ~= index[status] or not to then redis.call('ZREM', index[from], id) end
  end
end
return found
