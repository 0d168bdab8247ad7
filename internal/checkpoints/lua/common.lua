-- Shared by the scripts that move a job between indexes.
--
-- Every script must be safe to run twice: the client sends a command again when
-- its reply is lost. A script that fails keeps the writes it made, so each one
-- checks first and writes last. Times are milliseconds on Redis's clock.
--
-- ARGV[1] is the shard's key prefix. Index keys are built from it, because only
-- the job knows which queue and status it is under. They share its hash tag.
local prefix = ARGV[1]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- A cancelled or discarded job is "ending" until its message or dead letter is gone.
local function index(queue, status)
  if status == 'cancelled' or status == 'discarded' then status = 'ending' end
  return prefix .. 'index:' .. queue .. ':' .. status
end

-- move files a job under a status. score is when the sweep should next look at it.
local function move(key, id, queue, from, to, score)
  redis.call('HSET', key, 'status', to)
  if from then redis.call('ZREM', index(queue, from), id) end
  redis.call('ZADD', index(queue, to), score, id)
end

