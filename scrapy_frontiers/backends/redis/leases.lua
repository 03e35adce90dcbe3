-- Hand out the best requests of the hosts that may be asked now.

local CATCH_UP = 0.25
local HUNGER = 0.5 -- seconds, in which a hungry worker asks again
local BLOCKS_LEFT, LARGEST_BLOCK = 50, 100
local allowance = math.huge

local function wake_delayed()
  if (job.state1 or 0) == 0 then return end
  for _, key in ipairs(call("ZRANGEBYSCORE", prefix .. "delayed", "-inf", now, "LIMIT", 0, 1000)) do
    move(load(key), PENDING)
  end
end

local function head_of(name)
  local member = load_host(name).head or call("ZRANGE", prefix .. "queue:" .. name, "0", "0")[1]
  return load(sub(member, -8))
end

local function take(n)
  local parent = n.parent ~= "" and call("HGET", NODES, n.parent)
  table.insert(reply.leases, { n.key, move(n, LEASED), parent or "", n.blame >= SUSPECT and 1 or 0 })
end

local function grant_slot(name)
  local slots = slots_of(name)
  set_slots(slots, load_host(name), slots.active + 1, slots.starting + 1)
end

local function keep_pace()
  if job.gap > 0 then set("next_page", math.max(job.next_page or 0, now - CATCH_UP)) end
end

local function start_page(name)
  keep_pace()
  ops.charge(name, 1)
  reply.started = reply.started + 1
end

local function may_start_page()
  if job.gap > 0 and (job.next_page or 0) > now then
    next_chance = math.min(next_chance, job.next_page)
    return false
  end
  return reply.started < allowance and not spent()
end

-- The first shard keeps the budgets of the whole job. Workers take pages from it for the others:
-- as many as they need, or far from the limit a block.
function ops.take_pages(count)
  local left = job.gap > 0 and 0 or job.max_pages - job.pages
  local block = math.min(left / (BLOCKS_LEFT * call("ZCARD", prefix .. "workers")), LARGEST_BLOCK)
  local taken = 0
  while taken < math.max(tonumber(count), block) and may_start_page() do
    keep_pace()
    charge_job(1)
    taken = taken + 1
  end
  tell("pages", taken)
end

-- A worker asks for a slot alone where it has the request. The best comes first.
local function best_asked(asked, is_open)
  for _, own in ipairs(asked) do
    local time = not own.is_granted and (is_open or not own.is_page) and ready_at(load_host(own.host))
    if time and own.is_page and is_over_budget(own.host) then
      own.is_granted = true
      table.insert(reply.refusals, own.host)
    elseif time and time <= now then
      return own
    elseif time then
      next_chance = math.min(next_chance, time)
    end
  end
end

local function goes_before(own, head)
  if not (own.is_page and head[1]) then return true end
  if own.priority ~= -head[2] then return own.priority > -head[2] end
  return struct.unpack(">I6", own.place) <= struct.unpack(">I6", head[1])
end

-- The job remembers the least busy worker that has lately asked for more than it got.
local function is_another_hungry()
  return job.hungry ~= worker and (job.hungry_until or 0) > now
end

local function note_hunger(pages, is_hungry)
  if is_hungry and not (is_another_hungry() and job.hungry_pages < pages) then
    set("hungry", worker)
    set("hungry_pages", pages)
    set("hungry_until", now + HUNGER)
  elseif job.hungry == worker and job.hungry_until > 0 then
    set("hungry_until", 0)
  end
end

-- Or the worker that returns a slot would always take it again, however far behind it is.
local function must_leave_slot(name, pages)
  return is_another_hungry() and pages > job.hungry_pages
    and pages * call("ZCARD", prefix .. "workers") >= load_host(name).concurrency
end

-- Returns how many leases and slots it has granted. The worker already has so many pages.
local function grant(count, from_queue, pages, asked)
  for taken = 0, count - 1 do
    place_hosts()
    local is_open = from_queue and may_start_page()
    local head = is_open and call("ZRANGE", prefix .. "ready", "0", "0", "WITHSCORES") or {}
    local own, name = best_asked(asked, is_open), head[1] and sub(head[1], 14)
    if name and must_leave_slot(name, pages + taken) then head, name = {}, nil end
    if own and goes_before(own, head) then
      own.is_granted = true
      if own.is_page then start_page(own.host) end
      grant_slot(own.host)
      table.insert(reply.slots, own.host)
    else
      local n = name and head_of(name)
      local is_suspect = n and n.blame >= SUSPECT
      if not name or (is_suspect and pages + taken > 0) then return taken end
      start_page(name)
      grant_slot(name)
      take(n)
      if is_suspect then return count end
    end
  end
  return count
end

function ops.lease(count, from_queue, pages, most_pages, ...)
  if not job.run then return end -- a failover has taken back the options
  allowance = tonumber(most_pages) or math.huge
  local flat, asked = { ... }, {}
  for at = 1, #flat, 3 do
    local priority = tonumber(flat[at + 1])
    table.insert(asked, { host = flat[at], priority = priority, place = flat[at + 2], is_page = priority })
  end
  dismiss_the_dead()
  wake_delayed()
  for _, name in ipairs(call("ZRANGEBYSCORE", prefix .. "waiting", "-inf", now, "LIMIT", 0, 1000)) do
    changed_hosts[name] = true
  end
  local taken = grant(tonumber(count), from_queue == "1", tonumber(pages), asked)
  note_hunger(pages + taken, from_queue == "1" and taken < tonumber(count))
end
