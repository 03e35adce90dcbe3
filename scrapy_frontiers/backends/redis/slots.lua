-- Each of a host's download slots is on a worker's account until it is returned.

local function slots_of(owner, name)
  local record = call("HGET", prefix .. "permits:" .. owner, name)
  if not record then return 0, 0 end
  local active, starting = struct.unpack(">dd", record)
  return active, starting
end

local function set_slots(owner, h, active, starting)
  local had_active, had_starting = slots_of(owner, h.name)
  h.active, h.starting = h.active + active - had_active, h.starting + starting - had_starting
  set_field("permits:" .. owner, h.name, active > 0 and struct.pack(">dd", active, starting))
  save_host(h)
  changed_hosts[h.name] = true
end

local function grant_slot(name)
  local active, starting = slots_of(worker, name)
  set_slots(worker, load_host(name), active + 1, starting + 1)
end

-- A worker's own view of a host. Its times are relative, so that only Redis's clock counts.
function ops.host(name, active, starting, concurrency, gap, started_in, paused_for)
  local h = load_host(name)
  if concurrency ~= "" then h.concurrency, h.gap = tonumber(concurrency), tonumber(gap) end
  h.last_start = math.max(h.last_start, now + started_in)
  h.paused_until = math.max(h.paused_until, now + paused_for)
  set_slots(worker, h, tonumber(active), tonumber(starting))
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

local function spent()
  if job.is_exhausted == 1 then return job.reason or "frontier_min_harvest" end
  if (job.max_pages or 0) > 0 and job.pages >= job.max_pages then return "frontier_max_pages" end
end
