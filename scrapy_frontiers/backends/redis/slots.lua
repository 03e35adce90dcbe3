-- Each of a host's download slots is on a worker's account until it is returned.

-- By host, this worker's slots, as far as this script has read them. They are written at its end.
local own_slots = {}

local function load_slots(owner, name)
  local record = call("HGET", prefix .. "permits:" .. owner, name)
  local active, starting = 0, 0
  if record then active, starting = struct.unpack(">dd", record) end
  return { active = active, starting = starting, record = record }
end

local function save_slots(owner, name, slots)
  local record = slots.active > 0 and struct.pack(">dd", slots.active, slots.starting)
  if record ~= slots.record then set_field("permits:" .. owner, name, record, slots.record) end
end

local function slots_of(name)
  own_slots[name] = own_slots[name] or load_slots(worker, name)
  return own_slots[name]
end

local function set_slots(slots, h, active, starting)
  h.active, h.starting = h.active + active - slots.active, h.starting + starting - slots.starting
  set("slots", math.max((job.slots or 0) + active - slots.active, 0))
  slots.active, slots.starting, changed_hosts[h.name] = active, starting, true
end

local function free_slots(owner, name)
  local slots = owner == worker and slots_of(name) or load_slots(owner, name)
  set_slots(slots, load_host(name), 0, 0)
  if owner ~= worker then save_slots(owner, name, slots) end
end

table.insert(endings, function()
  for name, slots in pairs(own_slots) do save_slots(worker, name, slots) end
end)

-- A worker's own view of a host. Its times are relative, so that only Redis's clock counts.
function ops.host(name, active, starting, concurrency, gap, started_in, paused_for)
  local h = load_host(name)
  if concurrency ~= "" then h.concurrency, h.gap = tonumber(concurrency), tonumber(gap) end
  h.last_start = math.max(h.last_start, now + started_in)
  h.paused_until = math.max(h.paused_until, now + paused_for)
  set_slots(slots_of(name), h, tonumber(active), tonumber(starting))
end

local function charge_job(pages)
  add("pages", pages)
  if (job.gap or 0) > 0 then add("next_page", pages * job.gap) end
end

function ops.charge(name, pages)
  charge_job(pages)
  if (job.max_pages_per_host or 0) > 0 then
    add_to_field("spent", name, pages)
    changed_hosts[name] = true
  end
end

function ops.count_items(name, count)
  add_to_field("items", name, count)
  if (job.max_items_per_host or 0) > 0 then changed_hosts[name] = true end
end

-- The host has been switched off or on.
function ops.switch(name, reason, is_off)
  ops.set_count(reason, name, is_off)
  set("has_retired", 1)
  changed_hosts[name] = true
end

function ops.return_pages(pages)
  charge_job(-pages)
end

function ops.exhaust(reason)
  set("is_exhausted", reason == "" and 0 or 1)
  set("reason", reason)
end

