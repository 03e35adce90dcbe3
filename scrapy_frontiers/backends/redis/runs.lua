-- A worker joins a run, or begins one.

local function configure(run, ...)
  local is_new_run, items_per_host = run > (job.run or 0), job.max_items_per_host
  -- A new run has this worker's options. So has a running one, where its first worker knew fewer.
  for name, value in pairs_of({ ... }) do
    if is_new_run or job[name] == nil then set(name, tonumber(value) or value) end
  end
  if items_per_host ~= job.max_items_per_host then
    for _, name in ipairs(call("HKEYS", prefix .. "items")) do changed_hosts[name] = true end
  end
  if is_new_run then
    set("run", run)
    set("pages", 0)
    set("is_exhausted", 0)
    for name, pages in pairs_of(call("HGETALL", prefix .. "spent")) do
      set_field("spent", name, nil, pages)
      changed_hosts[name] = true
    end
  end
end

-- The first shard knows the job's workers, and numbers its runs.
function ops.join(...)
  dismiss_the_dead()
  configure((job.run or 0) + (call("ZCARD", prefix .. "workers") == 1 and 1 or 0), ...)
  set_member("seeding", worker, true)
end

function ops.begin_run(run, ...)
  dismiss_the_dead()
  configure(tonumber(run), ...)
end

function ops.set_format(version)
  set("format", version)
end
