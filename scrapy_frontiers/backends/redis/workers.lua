-- Workers show that they live, and leave or are found dead.

local SUSPECT = 2 -- a request that has seen so many workers die is run alone

-- Put back all that a worker holds, except the leases to keep.
local function release(owner, keep, is_dead)
  for key, holder in pairs_of(call("HGETALL", prefix .. "leases")) do
    if holder == owner and not keep[key] then
      local n, state = load(key), PENDING
      if is_dead and n.state == LEASED then n.blame = n.blame + 1 end
      if has_flag(n.flags, UNSTORED) then
        state = DROPPED
        note_orphan(n)
      elseif n.blame > SUSPECT then
        state, n.reason = FAILED, "set aside: three workers died while they held it"
        table.insert(reply.set_aside, n.key)
      end
      move(n, state)
    end
  end
  for _, name in ipairs(call("HKEYS", prefix .. "permits:" .. owner)) do
    free_slots(owner, name)
  end
end

local function dismiss(owner, is_dead)
  release(owner, {}, is_dead)
  set_score("workers", owner, nil)
  set_member("seeding", owner, false)
  set_field("batches", owner, nil)
end

local function dismiss_the_dead()
  for _, owner in ipairs(call("ZRANGEBYSCORE", prefix .. "workers", "-inf", now)) do
    dismiss(owner, true)
  end
end

-- How many workers come before this one: the leader, and then the others by name.
function ops.rank()
  dismiss_the_dead()
  local rank = 1
  for _, name in ipairs(call("ZRANGE", prefix .. "workers", 0, -1)) do
    if name < worker and name ~= job.leader then rank = rank + 1 end
  end
  tell("rank", rank)
end

-- A worker beats in the background only where it holds something. Elsewhere it is "returning".
function ops.beat(seconds, how)
  local deadline = tonumber(call("ZSCORE", prefix .. "workers", worker))
  if how == "if known" and not deadline then return end
  set_score("workers", worker, now + seconds, deadline or false)
  -- It has missed beats. If Redis was unavailable, so have the others.
  if deadline and how ~= "returning" and deadline - now < seconds / 2 then
    for _, other in ipairs(call("ZRANGEBYSCORE", prefix .. "workers", "-inf", now + seconds)) do
      set_score("workers", other, now + seconds)
    end
  end
end

-- After a lost reply, Redis may list leases that the worker knows nothing of.
function ops.reconcile(keys)
  local keep = {}
  for at = 1, #keys, 8 do keep[string.sub(keys, at, at + 7)] = true end
  release(worker, keep, false)
end

function ops.seeded()
  set_member("seeding", worker, false)
end

function ops.leave()
  dismiss(worker, false)
end
