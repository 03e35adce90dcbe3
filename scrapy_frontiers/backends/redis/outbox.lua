-- Messages for other shards: a sorted set for each, whose members begin with an id of 16 bytes.
-- A failover may make the other shard forget them, so they stay for a while after their delivery.

local KEPT_SECONDS = 180 -- by default, Redis Cluster promotes no replica that is 160 behind
local PARCEL_SIZE, LOAD_SIZE = 200, 500 -- in messages
-- The number of the last message that is delivered, and of the one before which all are deleted.
-- Then the next such floor, and since when that has been delivered.
local ROUTE = ">dddd"

local function load_route(target)
  local r = { target = target, record = call("HGET", prefix .. "routes", target) }
  r.delivered, r.floor, r.next_floor, r.since =
    struct.unpack(ROUTE, r.record or struct.pack(ROUTE, 0, 0, 0, 0))
  return r
end

local function save_route(r)
  local record = struct.pack(ROUTE, r.delivered, r.floor, r.next_floor, r.since)
  set_field("routes", r.target, record, r.record)
end

local function id_of(target, number)
  return sub(call("ZRANGEBYSCORE", prefix .. "outbox:" .. target, number, number)[1] or "", 1, 16)
end

local function undelivered(r, count)
  local outbox = prefix .. "outbox:" .. r.target
  return call("ZRANGEBYSCORE", outbox, r.delivered + 1, "+inf", "WITHSCORES", "LIMIT", 0, count)
end

local function add_to_backlog(target)
  if not call("ZSCORE", prefix .. "backlog", target) then set_score("backlog", target, now, false) end
end

-- By target. What the pages of one call have for a shard becomes one message, a MessagePack list.
local serials, parts = {}, {}

-- A worker never gives two parts the same serial number.
function ops.forward(target, serial, part)
  if not parts[target] then serials[target], parts[target] = { worker }, {} end
  table.insert(serials[target], serial)
  table.insert(parts[target], part)
end

table.insert(endings, function()
  for target, own in pairs(parts) do
    local id = sub(redis.sha1hex(table.concat(serials[target], " ")), 1, 16)
    local message = id .. struct.pack(">BI4", 0xdd, #own) .. table.concat(own)
    set_score("outbox:" .. target, message, add("messages", 1), false)
    add_to_backlog(target)
  end
end)

local function take_parcel(target)
  set_score("backlog", target, now)
  local r = load_route(target)
  local messages = undelivered(r, PARCEL_SIZE)
  if #messages == 2 * PARCEL_SIZE then tell("has more", 1) end
  tell("parcel", { tonumber(target), r.delivered, id_of(target, r.delivered), r.floor, messages })
  return #messages / 2
end

function ops.take_parcel(target)
  if call("ZSCORE", prefix .. "backlog", target) then take_parcel(target) end
end

-- The shard that has waited longest comes first.
function ops.take_parcels()
  local taken = 0
  for _, target in ipairs(call("ZRANGE", prefix .. "backlog", 0, -1)) do
    if taken >= LOAD_SIZE then return tell("has more", 1) end
    taken = taken + take_parcel(target)
  end
end

function ops.confirm(target, number, id)
  local r = load_route(target)
  -- After a failover of this shard, the number may be another message's.
  if tonumber(number) < r.delivered or id_of(target, number) ~= id then return end
  r.delivered = tonumber(number)
  if now - r.since > KEPT_SECONDS then
    r.floor, r.next_floor, r.since = r.next_floor, r.delivered, now
    table.insert(trims, { "ZREMRANGEBYSCORE", prefix .. "outbox:" .. target, 0, r.floor - 1 })
  end
  save_route(r)
  if not undelivered(r, 1)[1] then set_score("backlog", target, nil) end
end

-- The other shard lacks a message that it had confirmed.
function ops.rewind(target)
  local r = load_route(target)
  r.delivered, r.next_floor = r.floor, r.floor
  save_route(r)
  add_to_backlog(target)
end

-- For each shard, the id of the last message that it has confirmed.
function ops.list_delivered()
  local delivered = {}
  for _, target in ipairs(call("HKEYS", prefix .. "routes")) do
    table.insert(delivered, { tonumber(target), id_of(target, load_route(target).delivered) })
  end
  tell("delivered", delivered)
end

function ops.forget_delivered()
  for _, target in ipairs(call("HKEYS", prefix .. "routes")) do
    if not call("ZSCORE", prefix .. "backlog", target) then
      set_field("routes", target, nil)
      table.insert(trims, { "UNLINK", prefix .. "outbox:" .. target })
    end
  end
end
