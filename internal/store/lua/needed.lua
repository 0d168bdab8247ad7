local function readFields(key, names)
  local fields = {}
  for first = 1, #names, 1000 do
    for i, value in ipairs(redis.call('HMGET', key, unpack(names, first, math.min(first + 999, #names)))) do
      if value then fields[#fields + 1], fields[#fields + 2] = names[first + i - 1], value end
    end
  end
  return fields
end

-- readNeeded returns the fields and values that a run needs: all but the job's past, if its last run has left a list.
-- Whoever only wants to know what it waits for needs no input, state, effect or kept step either.
local function readNeeded(key, onlyWaits)
  local needs = redis.call('HGET', key, 'needs')
  if not needs then return redis.call('HGETALL', key) end
  local names = {JOB_FIELDS, not onlyWaits and 'input' or nil}
  for name in string.gmatch(needs, '[^\n]+') do
    if not (onlyWaits and string.find(name, '^%.[bweky]:')) then names[#names + 1] = name end
  end
  return readFields(key, names)
end

