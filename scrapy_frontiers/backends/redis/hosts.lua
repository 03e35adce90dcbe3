-- One politeness for the fleet. A host is ready, waiting for a time, or in neither set.

local HOST = ">ddddddd"
-- Those that this script has read. They are written at its end.
local hosts = {}

local function load_host(name)
  if hosts[name] then return hosts[name] end
  local record = call("HGET", prefix .. "hosts", name)
  local active, starting, concurrency, gap, last_start, paused_until, run, entry =
    struct.unpack(HOST, record or struct.pack(HOST, 0, 0, 0, 0, 0, 0, -1))
  if run ~= job.run then concurrency = job.first_concurrency or 1 end -- limits may have changed
  hosts[name] = {
    name = name, record = record, active = active, starting = starting, concurrency = concurrency,
    gap = gap, last_start = last_start, paused_until = paused_until,
    entry = record and sub(record, entry) or "", -- its member of the ready set
  }
  return hosts[name]
end

local function save_host(h)
  local record = struct.pack(HOST,
    h.active, h.starting, h.concurrency, h.gap, h.last_start, h.paused_until, job.run or 0) .. h.entry
  if record ~= h.record then set_field("hosts", h.name, record, h.record) end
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

local function entry_of(name, head)
  local place, lead = sub(head, 1, 8), string.byte(head)
  if job.largest_host_first == 1 and lead ~= 0 and lead ~= 255 then -- a finite score
    place = struct.pack(">BI7", 1, 2 ^ 40 - call("ZCARD", prefix .. "queue:" .. name))
  end
  return place .. sub(head, 9, 13) .. name
end

local function place_host(name)
  local h, head = load_host(name), call("ZRANGE", prefix .. "queue:" .. name, "0", "0", "WITHSCORES")
  local time, has_queue = ready_at(h), head[1] ~= nil
  -- A host that is ready has a queue, and is not waiting.
  if h.entry ~= "" and h.has_queue == nil then h.has_queue, h.waits_until = true, false end
  if has_queue ~= h.has_queue then set_member("queues", name, has_queue) end
  -- Each page in flight may bring the last item that is wanted.
  local is_full = (job.max_items_per_host or 0) > 0
    and tonumber(call("HGET", prefix .. "items", name) or 0) + h.active >= job.max_items_per_host
  local has_work = has_queue and time and not (is_full or is_over_budget(name))
  local waits_until = has_work and time > now and time or false
  if waits_until ~= h.waits_until then set_score("waiting", name, waits_until, h.waits_until) end
  local entry = has_work and not waits_until and entry_of(name, head[1]) or ""
  if h.entry ~= "" and h.entry ~= entry then set_score("ready", h.entry, nil, h.score) end
  if entry ~= "" and entry ~= h.entry then set_score("ready", entry, head[2], false) end
  h.entry, h.score, h.head, h.has_queue, h.waits_until = entry, head[2], head[1], has_queue, waits_until
end

local function place_hosts()
  for name in pairs(changed_hosts) do
    place_host(name)
    changed_hosts[name] = nil
  end
end

table.insert(endings, function()
  place_hosts()
  for _, h in pairs(hosts) do save_host(h) end
end)
