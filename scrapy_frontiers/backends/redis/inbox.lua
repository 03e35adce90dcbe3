-- A parcel has messages from one other shard, in their order. Each message counts once.

-- "after" is the id of the message before them. A shard that lacks it has lost some in a failover.
function control.open_parcel(source, after)
  parcel.source, parcel.known = source, {}
  parcel.is_refused = after ~= "" and not call("ZSCORE", prefix .. "received:" .. source, after)
end

-- If the sender has lost a page in a failover, that page runs again, and sends its links again.
-- They are admitted like any others, but their sums, such as OPIC's cash, are not added twice.
local function is_recount(visit)
  if visit == "" or not string.find(job.merges or "", "a") then return false end
  if call("ZSCORE", prefix .. "counted", visit) then return true end
  set_score("counted", visit, now, false)
end

function control.message(id, number, visit)
  local received = "received:" .. parcel.source
  is_late = parcel.is_refused or call("ZSCORE", prefix .. received, id)
  if is_late then return end
  set_score(received, id, number, false)
  add("arrivals", 1)
  parcel.is_recount = is_recount(visit)
end

-- The sender will never again send the messages before its floor.
function control.close_parcel(last, floor)
  if parcel.is_refused then return tell("refused", 1) end
  set_field("receipts", parcel.source, last)
  table.insert(trims, { "ZREMRANGEBYSCORE", prefix .. "received:" .. parcel.source, 0, floor - 1 })
  table.insert(trims, { "ZREMRANGEBYSCORE", prefix .. "counted", 0, now - 2 * KEPT_SECONDS })
  tell("known", parcel.known)
end
