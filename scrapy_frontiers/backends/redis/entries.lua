-- The logs of items and changes. Each is a sorted set, whose members begin with their numbers.

function ops.add_entry(data, mark, owner, is_kept, ...)
  if mark ~= "" then
    local first = call("HGET", prefix .. "marks", mark)
    if first and first ~= owner then return end
    if is_kept == "1" then
      set_field("marks", mark, owner, first)
      add("notices", 1)
    end
  end
  for _, log in ipairs({ ... }) do
    -- By the clock, so that after a failover no new entry has a number that a reader has passed.
    local number = set("entries", math.max((job.entries or 0) + 1, clock[1] * 1e6 + clock[2]))
    set_score("log:" .. log, struct.pack(">I8", number) .. data, number, false)
  end
end

local introduced = {}

function ops.introduce(log, state, is_own)
  if introduced[log] then return end
  introduced[log] = true
  if call("HEXISTS", prefix .. "readers", log) == 1 then return end
  set_field("readers", log, state, false)
  if is_own == "1" then set_field("locks", log, worker) end
end

function ops.trim(log, last)
  table.insert(trims, { "ZREMRANGEBYSCORE", prefix .. "log:" .. log, 0, last })
end

function ops.forget_marks()
  table.insert(trims, { "UNLINK", prefix .. "marks" })
end
