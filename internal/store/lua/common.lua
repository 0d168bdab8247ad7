-- Shared by the scripts that move a job between indexes.
--
-- Every script must be safe to run twice: the client sends a command again when
-- its reply is lost. A script that fails keeps the writes it made, so each one
-- checks first and writes last. Times are milliseconds on Redis's clock.
--
-- A job's hash has its records, whose names begin with a dot, and these fields:
--
--   format, graph, queue, version, meta, input   what the job is
--   status, due    due is the end of the lease, the wait or the pause, or the time of death
--   token          the lease, or '' for none
--   commit         the number of that lease's last commit
--   seq, carrier   the stream sequence and the ack subject of the job's message
--   admission      when it was enqueued, and its line and tenant. Such a job has no carrier, and a seq only until its first turn
--   replies        the subjects that want its record, with spaces between
--   ignored        the events of messages that came under its id with another input
--   generation     rises with each change by an operator
--   mail           an answer, an edit or a signal came while the job was leased
--   stop           the lease that must let go, since the job is to be undone
--   sweeps         how often the sweep has found it since its last claim
--   behind         the sequence that its queue's consumer must pass before its message counts as lost
--   needs, unread  the records that its next run must read, one to a line; the bytes of the effects among the rest
--   missing        since when workers have lacked its graph
--   entry, retention   its dead letter's sequence, or 0 if NATS had no room; and the retention of its last worker
--   lost           the last lease that ran out with no word from its worker
--   crashes        how many did so since the job last made progress
--   alone, strikes the last lease that had a worker to itself, and how many of the crashes were such
--   released, amended   the tokens of the last release and amendment, by which a repeat is known
--
-- KEYS begins with the six indexes of one shard and queue. No script builds a key of its own: while a
-- slot migrates, Redis Cluster would run it on a node that has only some of the shard's keys.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- A cancelled or discarded job is "ending" until its message or dead letter is gone.
local index = {queued = KEYS[1], running = KEYS[2], waiting = KEYS[3], paused = KEYS[4], dead = KEYS[5], cancelled = KEYS[6], discarded = KEYS[6]}

-- setStatus also moves the job between indexes. score is when the sweep should next look at it.
-- ZREM comes last: it can delete an index, and a migrating slot refuses a key that is gone.
local function setStatus(key, id, from, to, score)
  redis.call('ZADD', index[to], score, id)
  redis.call('HSET', key, 'status', to)
  if index[from] and index[from] ~= index[to] then redis.call('ZREM', index[from], id) end
end

