-- The files of this folder are joined into one script, which runs a list of operations.
-- This first part holds what all of them use.

local call, worker = redis.call, ARGV[1]
local prefix = string.sub(KEYS[1], 1, -#"job" - 1)
local PENDING, DELAYED, DONE, FAILED, DROPPED, LEASED, WAITING, STALE = 0, 1, 2, 3, 4, 5, 6, 7
local ROOT, UNSTORED, ADDED, CHAIN = 1, 8, 512, 8192

local clock = call("TIME")
local now = clock[1] + clock[2] / 1e6
local ops = {}
local reply = {
  duplicates = {}, leases = {}, slots = {}, refusals = {}, set_aside = {}, pages = {},
  values = {}, shared = {}, more = {}, started = 0,
}
-- While a parcel from another shard is being delivered: see inbox.lua.
local parcel = {}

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
for name, value in pairs_of(call("HGETALL", KEYS[1])) do
  job[name] = tonumber(value) or value
end
if not job.format then
  return redis.error_reply("NOJOB")
end

local function set(name, value)
  job[name], changed[name] = value, true
  return value
end

local function add(name, change)
  return set(name, (job[name] or 0) + change)
end

local function save_numbers()
  local fields = {}
  for name in pairs(changed) do
    table.insert(fields, name)
    table.insert(fields, job[name])
  end
  if fields[1] then call("HSET", KEYS[1], unpack(fields)) end
end

local function first_score(name)
  return tonumber(call("ZRANGE", prefix .. name, 0, 0, "WITHSCORES")[2])
end

local function has_flag(flags, flag)
  return bit.band(flags, flag) > 0
end
