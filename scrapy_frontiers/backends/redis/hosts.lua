-- One politeness for the fleet. A host is ready, waiting for a time, or in neither set.

local HOST = ">ddddddd"

local function load_host(name)
  local h, run, entry = { name = name, record = call("HGET", prefix .. "hosts", name) }, nil, nil
  local record = h.record or struct.pack(HOST, 0, 0, 0, 0, 0, 0, -1)
  h.active, h.starting, h.concurrency, h.gap, h.last_start, h.paused_until, run, entry =
    struct.unpack(HOST, record)
  h.entry = string.sub(record, entry) -- its member of the ready set
  if run ~= job.run then h.concurrency = job.first_concurrency or 1 end -- limits may have changed
  return h
end

local function save_host(h)
  local record = struct.pack(HOST,
    h.active, h.starting, h.concurrency, h.gap, h.last_start, h.paused_until, job.run or 0)
  set_field("hosts", h.name, record .. h.entry, h.record)
end

-- Nil while it is busy.
local function ready_at(h)
  if h.active < h.concurrency and not (h.starting > 0 and h.gap > 0) then
    return math.max(h.last_start + h.gap, h.paused_until)
  end
end

local function has_reached(hash, name, limit)
  return (limit or 0) > 0 and tonumber(call("HGET", prefix .. hash, name) or 0) >= limit
end

local function is_over_budget(name)
  return has_reached("spent", name, job.max_pages_per_host)
    or has_reached("items", name, job.max_items_per_host)
    or has_reached("table:retired", name, job.has_retired)
    or has_reached("table:paused", name, job.has_retired)
    or has_reached("table:blocked", name, job.has_retired)
end

local function place_host(name)
  local h, queue = load_host(name), prefix .. "queue:" .. name
  local head, time, entry = call("ZRANGE", queue, 0, 0, "WITHSCORES"), ready_at(h), ""
  set_member("queues", name, head[1])
  if h.entry ~= "" then set_score("ready", h.entry, nil) end
  -- Each page in flight may bring the last item that is wanted.
  local is_full = (job.max_items_per_host or 0) > 0
    and tonumber(call("HGET", prefix .. "items", name) or 0) + h.active >= job.max_items_per_host
  local has_work = head[1] and time and not (is_full or is_over_budget(name))
  set_score("waiting", name, has_work and time > now and time)
  if has_work and time <= now then
    local place, lead = string.sub(head[1], 1, 8), string.byte(head[1])
    if job.largest_host_first == 1 and lead ~= 0 and lead ~= 255 then -- a finite score
      place = struct.pack(">BI7", 1, 2 ^ 40 - call("ZCARD", queue))
    end
    entry = place .. string.sub(head[1], 9, 13) .. name
    set_score("ready", entry, head[2], false)
  end
  if entry ~= h.entry then
    h.entry = entry
    save_host(h)
  end
end

local function place_hosts()
  for name in pairs(changed_hosts) do place_host(name) end
  changed_hosts = {}
end
