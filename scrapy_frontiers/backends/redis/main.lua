-- ARGV is the worker, then each operation's name, number of arguments and arguments.

local function is_alive(name)
  return name and call("ZSCORE", prefix .. "workers", name)
end

local function answer()
  local counts = {}
  for state = PENDING, STALE do counts[state + 1] = job[COUNTS[state]] or 0 end
  local waiting, delayed = first_score("waiting"), counts[DELAYED + 1] > 0 and first_score("delayed")
  local next_time = math.min(waiting or math.huge, delayed or math.huge, next_chance, now + 3600)
  local is_ready = call("EXISTS", prefix .. "ready") > 0
  local is_moving = is_ready or waiting or counts[LEASED + 1] > 0
  local is_held_up = counts[PENDING + 1] > 0 and (job.slots or 0) > 0 -- perhaps by a dead worker
  local has_work = is_moving or delayed or is_held_up or call("EXISTS", prefix .. "seeding") > 0
  if job.has_orphans == 1 then tell("orphans", 1) end
  return {
    reply.duplicates, reply.leases, reply.slots, reply.refusals, reply.set_aside,
    reply.pages, reply.values, reply.fit or "",
    counts, call("SCARD", prefix .. "queues"), call("ZCARD", prefix .. "workers"),
    job.visits or 0, job.notes or 0, job.fits or 0, job.leader == worker and 1 or 0,
    has_work and 1 or 0, is_moving and 1 or 0, is_behind,
    spent() or "", math.ceil((next_time - now) * 1e6),
    reply.shared, job.shares or 0, is_ready and 1 or 0, reply.started, job.run or 0,
    job.messages and call("ZCARD", prefix .. "backlog") or 0,
    (job.order or 0) + (job.messages or 0) + (job.arrivals or 0), job.notices or 0, reply.more,
  }
end

local function run()
  local at, ARGV = 2, ARGV
  while ARGV[at] do
    local name, last = ARGV[at], at + 1 + ARGV[at + 1]
    local is_void = is_repeated or is_late or (name == "lease" and is_behind == 1)
    local operation = control[name] or not is_void and ops[name]
    if operation then operation(unpack(ARGV, at + 2, last)) end
    at = last + 1
  end
  for _, ending in ipairs(endings) do ending() end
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
for _, trim in ipairs(trims) do redis.pcall(unpack(trim)) end
return result
