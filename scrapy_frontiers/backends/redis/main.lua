-- ARGV is the worker, then each operation's name, number of arguments and arguments.

local is_repeated, is_late, is_behind = false, false, 0
local control = {}

-- Batches are numbered, so that one that is sent again after a lost reply counts once.
function control.batch(number)
  local last = tonumber(call("HGET", prefix .. "batches", worker) or 0)
  is_repeated, is_late = tonumber(number) <= last, false
  if not is_repeated then set_field("batches", worker, number) end
end

-- The worker was taken for dead, or Redis has gone back to an earlier state.
function control.expect(number)
  if tonumber(call("HGET", prefix .. "batches", worker) or 0) < tonumber(number) then
    -- What it now says of its leases rests on pages that Redis no longer has.
    is_behind = 1
    release(worker, {}, false)
  end
end

-- All that a page brought counts only if the worker still holds its lease.
function control.begin(key)
  is_late = not is_mine(key)
end

function control.finish()
  is_late = false
end

local function is_alive(name)
  return name and call("ZSCORE", prefix .. "workers", name)
end

local function answer()
  local counts = {}
  for state = PENDING, STALE do counts[state + 1] = job["state" .. state] or 0 end
  local next_time = math.min(first_score("waiting") or math.huge, first_score("delayed") or math.huge)
  local is_moving = counts[LEASED + 1] > 0 or call("EXISTS", prefix .. "ready", prefix .. "waiting") > 0
  local has_work = is_moving or call("EXISTS", prefix .. "delayed", prefix .. "seeding") > 0
  return {
    reply.duplicates, reply.leases, reply.slots, reply.refusals, reply.set_aside,
    reply.pages, reply.values, reply.fit or "",
    counts, call("SCARD", prefix .. "queues"), call("ZCARD", prefix .. "workers"),
    job.visits or 0, job.notes or 0, job.fits or 0, job.leader == worker and 1 or 0,
    has_work and 1 or 0, is_moving and 1 or 0, is_behind,
    spent() or "", tostring(math.min(next_time, next_chance, now + 3600) - now),
    reply.shared, job.shares or 0,
  }
end

local function run()
  local at = 2
  while ARGV[at] do
    local name, last = ARGV[at], at + 1 + ARGV[at + 1]
    local is_void = is_repeated or is_late or (name == "lease" and is_behind == 1)
    local operation = control[name] or not is_void and ops[name]
    if operation then operation(unpack(ARGV, at + 2, last)) end
    at = last + 1
  end
  place_hosts()
  -- One worker does the work on the whole graph.
  if job.leader ~= worker and not is_alive(job.leader) and is_alive(worker) then set("leader", worker) end
  local result = answer()
  save_numbers()
  return result
end

local is_whole, result = pcall(run)
if not is_whole then
  roll_back()
  -- A stream never takes an id twice, even a deleted one.
  changed = { visits = changed.visits, notes = changed.notes }
  pcall(save_numbers)
  return redis.error_reply(type(result) == "table" and result.err or tostring(result))
end
for _, id in ipairs(replaced_pages) do redis.pcall("XDEL", prefix .. "pages", id) end
for _, trim in ipairs(trims) do redis.pcall(unpack(trim)) end
return result
