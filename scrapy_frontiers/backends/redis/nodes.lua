-- Nodes, and the indexes that follow from their states. records.py has the layout.

local LAYOUT = ">BHBc8c5Bc0Hc0Bc0Bc0Bc0Bc0Hc0Hc0"
local UP_TO_FEATURES = ">Bxxxc8c5Bc0Hc0Bc0Bc0Bc0Bc0Hc0" -- without the flags and the blame
local NODES = prefix .. "nodes"
local changed_hosts = {}
-- By key, the worker that has the lease, or false, as far as this script has found out.
local holders = {}

local function parse(key, record)
  local state, flags, blame, place, order, priority, host, parent, due, reason, values, features,
    history, tail = struct.unpack(LAYOUT, record)
  return {
    key = key, state = state, flags = flags, blame = blame, place = place, order = order,
    priority = priority, host = host, parent = parent, due = due, reason = reason, values = values,
    features = features, history = history, tail = sub(record, tail), record = record,
  }
end

local function load(key)
  local record = call("HGET", NODES, key)
  return record and parse(key, record)
end

local function holder_of(key)
  if holders[key] == nil then holders[key] = call("HGET", prefix .. "leases", key) end
  return holders[key]
end

local function score_of(priority)
  return priority == "" and "0" or -priority
end

-- Enter the node in the index that its state calls for, or take it out.
local function index(n, is_in)
  local state, name, member, score = n.state, nil, nil, nil
  if state == PENDING then
    name, member = "queue:" .. n.host, n.place .. n.order .. n.key
    score, changed_hosts[n.host] = score_of(n.priority), true
  elseif state <= FAILED and n.due ~= "" then
    name, member, score = state == DELAYED and "delayed" or "resting", n.key, n.due
  elseif state == LEASED or state == WAITING then
    set_field("leases", n.key, is_in and worker, not is_in and holder_of(n.key))
    holders[n.key] = is_in and worker
  end
  if name then set_score(name, member, is_in and score, not is_in and score) end
  add(COUNTS[state], is_in and 1 or -1)
end

local function save(n)
  local record = struct.pack(LAYOUT, n.state, n.flags, n.blame, n.place, n.order,
    #n.priority, n.priority, #n.host, n.host, #n.parent, n.parent, #n.due, n.due, #n.reason, n.reason,
    #n.values, n.values, #n.features, n.features, #n.history, n.history) .. n.tail
  set_field("nodes", n.key, record, n.record)
  n.record = record
  return record
end

-- A change of state or of rank goes between lift and put.
local function lift(n)
  index(n, false)
end

local function put(n)
  index(n, true)
  return save(n)
end

local function move(n, state)
  lift(n)
  n.state = state
  return put(n)
end

local function next_order()
  return struct.pack(">I5", add("order", 1))
end

-- A request that only a worker had is gone with it. Its page must run again, and in one shard the
-- two are released together. But another shard may release the page sooner, or never.
local function note_orphan(n)
  if (job.shards or 1) > 1 and n.parent ~= "" then
    set_member("orphans", n.key, true)
    set("has_orphans", 1)
  end
end

local function is_mine(key)
  return holder_of(key) == worker
end
