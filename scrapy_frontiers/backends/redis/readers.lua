-- A script of its own, which acts at once: lock a log's reader, store its state, or unlock it.

local locks, workers, states = KEYS[1], KEYS[2], KEYS[3]
local worker, log, action, state = ARGV[1], ARGV[2], ARGV[3], ARGV[4]

local holder = redis.call("HGET", locks, log)
if action == "lock" then
  local clock = redis.call("TIME")
  local deadline = holder and holder ~= worker and redis.call("ZSCORE", workers, holder)
  if deadline and tonumber(deadline) > clock[1] + clock[2] / 1e6 then return 0 end
  redis.call("HSET", locks, log, worker)
elseif holder ~= worker then
  return 0 -- it was taken for dead
elseif action == "unlock" then
  redis.call("HDEL", locks, log)
elseif state then
  redis.call("HSET", states, log, state)
else
  redis.call("HDEL", states, log)
end
return 1
