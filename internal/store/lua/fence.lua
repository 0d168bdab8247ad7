-- holds reports whether a lease may write. Its token must be the job's, and the job
-- must have the last commit that the worker saw succeed. A Redis that failed over or
-- restarted can lack it, and a change stored on top of that gap would corrupt the job.
local function holds(holder, token, lastCommit, confirmed)
  return holder == token and (tonumber(lastCommit) or 0) >= tonumber(confirmed)
end

