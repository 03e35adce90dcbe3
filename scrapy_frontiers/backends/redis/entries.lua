-- The logs of items and changes. Each is a sorted set, whose members begin with their numbers.

function ops.add_entry(data, mark, owner, is_kept, ...)
  if mark ~= "" then
    local first = call("HGET", prefix .. "marks", mark)
    if first and first ~= owner then return end
    if is_kept == "1" then set_field("marks", mark, owner, first) end
  end
  for _, log in ipairs({ ... }) do
    local number = add("entries", 1)
    set_score("log:" .. log, struct.pack(">I8", number) .. data, number, false)
  end
end

function ops.trim(log, last)
  table.insert(trims, { "ZREMRANGEBYSCORE", prefix .. "log:" .. log, 0, last })
end

function ops.forget_marks()
  table.insert(trims, { "UNLINK", prefix .. "marks" })
end
