-- after returns the status to which a move takes a job, or false if the table in moves.go refuses it.
-- A status that is damaged counts as running, so the move mends it.
local function after(move, status)
  local to = move[status]
  if to == nil then return move.running end
  return to
end

-- refusal is what a lease's holder is told when its move is refused.
local function refusal(status)
  return status == 'cancelled' and 'cancelled' or 'lost'
end

