-- The operations that decide whether those after them count.

local stored_batch, last_batch
-- It is stored after the last batch until the worker expects another, since the reply may be lost.
local missed_batch = ""

-- The worker was taken for dead, or Redis has gone back to an earlier state.
function control.expect(number)
  stored_batch = call("HGET", prefix .. "batches", worker)
  local last, missed = string.match(stored_batch or "0", "(%d+) ?(%d*)")
  last_batch = tonumber(last)
  if last_batch < tonumber(number) or missed == number then
    -- What it now says of its leases rests on pages that Redis no longer has.
    is_behind, missed_batch = 1, " " .. number
    release(worker, {}, false)
  end
end

-- Batches are numbered, so that one that is sent again after a lost reply counts once.
function control.batch(number)
  is_repeated, is_late = tonumber(number) <= last_batch, false
  last_batch = math.max(last_batch, tonumber(number))
end

table.insert(endings, function()
  -- A call ends with a new batch. If even that is known, the client has sent the call twice by
  -- itself, and the worker would never hear of what the first one granted.
  if is_repeated then error("LOSTREPLY A connection has broken during a call", 0) end
  if last_batch then set_field("batches", worker, last_batch .. missed_batch, stored_batch) end
end)

-- All that a page brought counts only if the worker still holds its lease.
function control.begin(key)
  is_late = not is_mine(key)
end

function control.finish()
  is_late = false
end
