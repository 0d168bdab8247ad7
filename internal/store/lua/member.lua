-- listed reports whether an id is in any of KEYS[1] to KEYS[9], which are a queue's indexes by status.
local occupied
local function listed(id)
  if not occupied then
    occupied = {}
    for i = 1, 9 do
      if redis.call('ZCARD', KEYS[i]) > 0 then occupied[#occupied + 1] = KEYS[i] end
    end
  end
  for _, key in ipairs(occupied) do
    if redis.call('ZSCORE', key, id) then return true end
  end
  return false
end

