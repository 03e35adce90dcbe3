-- A parcel has messages from one other shard, in their order. Each message counts once.

local COUNTED_SECONDS = 600 -- for a failover, and for the lost pages to run again

local function lacks(source, id)
  return id ~= "" and not call("ZSCORE", prefix .. "received:" .. source, id)
end

-- Each source is followed by the id of a message that this shard has confirmed.
function ops.list_forgotten(...)
  local sources = {}
  for source, id in pairs_of({ ... }) do
    if lacks(source, id) then table.insert(sources, tonumber(source)) end
  end
  tell("forgotten", sources)
end

-- "after" is the id of the message before them. A shard that lacks it has lost some in a failover.
function control.open_parcel(source, after)
  parcel.source, parcel.known = source, {}
  parcel.is_refused = lacks(source, after)
end

-- If the sender has lost a page in a failover, that page runs again, and sends its links again.
-- They are admitted like any others, but their sums, such as OPIC's cash, are not added twice.
function ops.visit(visit)
  parcel.is_recount = call("ZSCORE", prefix .. "counted", visit)
  if not parcel.is_recount then set_score("counted", visit, now, false) end
end

function control.end_visit()
  parcel.is_recount = false
end

function control.message(id, number)
  local received = "received:" .. parcel.source
  is_late = parcel.is_refused or call("ZSCORE", prefix .. received, id)
  if is_late then return end
  set_score(received, id, number, false)
  add("arrivals", 1)
end

-- The sender will never again send the messages before its floor.
function control.close_parcel(floor)
  if parcel.is_refused then return end
  table.insert(trims, { "ZREMRANGEBYSCORE", prefix .. "received:" .. parcel.source, 0, floor - 1 })
  table.insert(trims, { "ZREMRANGEBYSCORE", prefix .. "counted", 0, now - COUNTED_SECONDS })
  tell("known", { tonumber(parcel.source), parcel.known })
end
