-- Nodes, and the indexes that follow from their states. records.py has the layout.

local LAYOUT = ">BHBc8c5Bc0Hc0Bc0Bc0Bc0Bc0Hc0Hc0"
local changed_hosts = {}

local function parse(key, record)
  local n, tail = { key = key }, nil
  n.state, n.flags, n.blame, n.place, n.order, n.priority, n.host, n.parent, n.due, n.reason,
    n.values, n.features, n.history, tail = struct.unpack(LAYOUT, record)
  n.tail = string.sub(record, tail)
  return n
end

local function load(key)
  local record = call("HGET", prefix .. "nodes", key)
  local n = record and parse(key, record)
  if n then n.record = record end
  return n
end

-- Enter the node in the index that its state calls for, or take it out.
local function index(n, is_in)
  local name, member, score
  if n.state == PENDING then
    name, member = "queue:" .. n.host, n.place .. n.order .. n.key
    score, changed_hosts[n.host] = 0 - (tonumber(n.priority) or 0), true
  elseif n.state <= FAILED and n.due ~= "" then
    name, member, score = n.state == DELAYED and "delayed" or "resting", n.key, n.due
  elseif n.state == LEASED or n.state == WAITING then
    set_field("leases", n.key, is_in and worker)
  end
  if name then set_score(name, member, is_in and score, not is_in and score) end
  add("state" .. n.state, is_in and 1 or -1)
end

local function save(n)
  local record = struct.pack(LAYOUT, n.state, n.flags, n.blame, n.place, n.order,
    #n.priority, n.priority, #n.host, n.host, #n.parent, n.parent, #n.due, n.due, #n.reason, n.reason,
    #n.values, n.values, #n.features, n.features, #n.history, n.history) .. n.tail
  set_field("nodes", n.key, record, n.record or false)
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

local function is_mine(key)
  return call("HGET", prefix .. "leases", key) == worker
end
