-- script.py joins files of this folder into one script, which runs a list of operations.
-- This first part holds what all of them use.

local call, worker = redis.call, ARGV[1]
local tonumber, unpack, sub, struct = tonumber, unpack, string.sub, struct -- quicker than globals
local prefix = string.sub(KEYS[1], 1, -#"job" - 1)
local PENDING, DELAYED, DONE, FAILED, DROPPED, LEASED, WAITING, STALE = 0, 1, 2, 3, 4, 5, 6, 7
local COUNTS = { [0] = "state0", "state1", "state2", "state3", "state4", "state5", "state6", "state7" }
local ROOT, UNSTORED, ADDED, CHAIN = 1, 8, 512, 8192

local clock = call("TIME")
local now = clock[1] + clock[2] / 1e6
local ops, control = {}, {}
-- What a part does before the script answers.
local endings = {}
local reply = {
  duplicates = {}, leases = {}, slots = {}, refusals = {}, set_aside = {}, pages = {},
  values = {}, shared = {}, more = {}, started = 0,
}
-- While a parcel from another shard is being delivered: see inbox.lua.
local parcel = {}
-- Whether the operations that follow are void, and why.
local is_repeated, is_late, is_behind = false, false, 0
-- The earliest time at which a request that was asked for may go.
local next_chance = math.huge

-- For the parts of a reply that few calls have.
local function tell(name, value)
  table.insert(reply.more, { name, value })
end

local function pairs_of(flat)
  local at = -1
  return function()
    at = at + 2
    return flat[at], flat[at + 1]
  end
end

-- The job's numbers are read once, and those that changed are written at the end.
local job, changed = {}, {}
local stored = call("HGETALL", KEYS[1])
for at = 1, #stored, 2 do
  job[stored[at]] = tonumber(stored[at + 1]) or stored[at + 1]
end
if not job.format then
  return redis.error_reply("NOJOB")
end

local function set(name, value)
  if job[name] ~= value then job[name], changed[name] = value, true end
  return value
end

local function add(name, change)
  local sum = (job[name] or 0) + change
  job[name], changed[name] = sum, true
  return sum
end

local function save_numbers()
  local fields = {}
  for name in pairs(changed) do
    fields[#fields + 1] = name
    fields[#fields + 1] = job[name]
  end
  if fields[1] then call("HSET", KEYS[1], unpack(fields)) end
end

local function spent()
  if job.is_exhausted == 1 then return job.reason or "frontier_min_harvest" end
  if (job.max_pages or 0) > 0 and job.pages >= job.max_pages then return "frontier_max_pages" end
end

local function first_score(name)
  return tonumber(call("ZRANGE", prefix .. name, "0", "0", "WITHSCORES")[2])
end

local function has_flag(flags, flag)
  return bit.band(flags, flag) > 0
end
