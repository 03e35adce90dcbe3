-- The operations that change nodes. Each allows for what other workers did since it was read.

local ADD, MIN, MAX = string.byte("aix", 1, 3)
local merges = { string.byte(job.merges or "", 1, -1) }

local function merged(packed, offer)
  if #offer <= 1 or #packed <= 1 then -- an empty list
    return #offer <= 1 and packed or offer
  end
  local values, more, has_changed = cmsgpack.unpack(packed), cmsgpack.unpack(offer), false
  for at = 1, #values do
    local how, old, new = merges[at], values[at], more[at]
    if how == ADD and new ~= 0 and not parcel.is_recount then
      values[at], has_changed = old + new, true
    elseif (how == MIN and new < old) or (how == MAX and new > old) then
      values[at], has_changed = new, true
    end
  end
  return has_changed and cmsgpack.pack(values) or packed
end

local function is_unseen(state)
  return state == DROPPED or state == STALE
end

-- A learner sends many of these, so it changes the record in place. "read" is the values on which
-- the offer is based, and "new" what they become, unless another worker has changed them since.
function ops.update(key, place, offer, read, new, features)
  local record = call("HGET", NODES, key)
  if not record then return end
  local state, old_place, order, priority, host, _, _, _, values, old_features, rest =
    struct.unpack(UP_TO_FEATURES, record)
  local values_at = rest - #old_features - #values - 3
  values = values == read and not parcel.is_recount and new or merged(values, offer)
  features = features ~= "" and features or old_features
  set_field("nodes", key, sub(record, 1, 4) .. place .. sub(record, 13, values_at - 1)
    .. struct.pack(">Bc0Hc0", #values, values, #features, features) .. sub(record, rest), record)
  if state == PENDING and place ~= old_place then
    local queue, score = "queue:" .. host, score_of(priority)
    set_score(queue, old_place .. order .. key, nil, score)
    set_score(queue, place .. order .. key, score, false)
    changed_hosts[host] = true
  end
end

-- The worker that delivers a parcel ranks the node again, or remembers that it is finished.
local function add_offer(n, offer)
  local values = merged(n.values, offer)
  local has_changed = values ~= n.values
  n.values = values
  if has_changed then save(n) end
  if parcel.source and (has_changed or n.state == DONE) then
    table.insert(parcel.known, { n.key, n.record })
  end
end

function ops.offer(key, offer)
  local n = load(key)
  if n then add_offer(n, offer) end
end

-- As additions.py has it, for a link that its worker has not compared with an added URL.
local function supersedes(n, earlier, is_plain)
  local has_begun = earlier.state == DONE or earlier.state == LEASED or earlier.state == WAITING
  return has_flag(earlier.flags, ADDED) and not has_flag(n.flags, ADDED)
    and n.state ~= DROPPED and not (is_plain == "1" and has_begun)
end

function ops.add(key, record, is_plain)
  local n, earlier = parse(key, record), load(key)
  n.record = false
  local is_new = not earlier or is_unseen(earlier.state) or has_flag(n.flags, CHAIN)
  if not (is_new or supersedes(n, earlier, is_plain)) then
    if not has_flag(n.flags, ROOT) then add_offer(earlier, n.values) end
    if n.state ~= DROPPED then table.insert(reply.duplicates, key) end
    return
  elseif earlier then
    lift(earlier)
    n.history, n.record = earlier.history, earlier.record
  end
  n.order = next_order()
  put(n)
end

function ops.add_orphan(key, record)
  local n, earlier = parse(key, record), load(key)
  if earlier then return earlier.state == DROPPED and note_orphan(n) end
  n.record, n.order = false, next_order()
  n.state = has_flag(n.flags, UNSTORED) and DROPPED or PENDING
  if n.state == DROPPED then note_orphan(n) end
  put(n)
end

function ops.forget_orphans(...)
  for _, key in ipairs({ ... }) do set_member("orphans", key, false) end
  set("has_orphans", call("EXISTS", prefix .. "orphans"))
end

function ops.set_tail(key, tail)
  local n = load(key)
  if not n then return end
  n.tail = tail
  save(n)
end

function ops.remove(key, state)
  local n = load(key)
  if n and (n.state == tonumber(state) or not is_unseen(tonumber(state))) then
    lift(n)
    set_field("nodes", key, nil, n.record)
  end
end

function ops.move(key, from, to, flags, place, due, reason)
  local n = load(key)
  if not n or n.state ~= tonumber(from) then return end
  lift(n)
  n.state, n.flags, n.place, n.due, n.blame = tonumber(to), tonumber(flags), place, due, 0
  if reason ~= "" then n.reason = reason end
  if n.state == PENDING then n.order = next_order() end
  put(n)
end

function ops.acknowledge(key, state, reason, due, history)
  if not is_mine(key) then return end
  local n = load(key)
  lift(n)
  n.state, n.reason, n.blame = tonumber(state), reason, 0
  if n.state ~= WAITING then n.due, n.history, n.features = due, history, "" end
  put(n)
end
