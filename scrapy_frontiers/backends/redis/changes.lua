-- The operations that change nodes. Each allows for what other workers did since it was read.

local MERGES = { a = function(x, y) return x + y end, i = math.min, x = math.max }

local function merged(packed, offer)
  local values, more = cmsgpack.unpack(packed), cmsgpack.unpack(offer)
  if #values == 0 or #more == 0 then
    return #more == 0 and packed or offer
  end
  local has_changed = false
  for at = 1, #values do
    local how, old = string.sub(job.merges or "", at, at), values[at]
    if MERGES[how] and not (how == "a" and parcel.is_recount) then
      values[at] = MERGES[how](old, more[at])
      has_changed = has_changed or values[at] ~= old
    end
  end
  return has_changed and cmsgpack.pack(values) or packed
end

local function is_unseen(state)
  return state == DROPPED or state == STALE
end

function ops.update(key, place, offer, features)
  local n = load(key)
  if not n then return end
  local moves = n.state == PENDING and place ~= n.place
  if moves then lift(n) end
  n.place, n.values = place, merged(n.values, offer)
  n.features = features ~= "" and features or n.features
  if moves then put(n) else save(n) end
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

function ops.add(key, record)
  local n, earlier = parse(key, record), load(key)
  local supersedes = earlier and has_flag(earlier.flags, ADDED) and not has_flag(n.flags, ADDED)
    and n.state ~= DROPPED
  if earlier and not (is_unseen(earlier.state) or supersedes or has_flag(n.flags, CHAIN)) then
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
