-- The link graph, metadata and counters, and the news of them for other workers.

local MAX_PAGES = 200 -- the learner can do with the latest
-- What this call adds is no news to its worker.
local earlier_pages, earlier_notes = job.visits or 0, job.notes or 0

-- Without a page, it only removes the earlier one.
function ops.record(key, page)
  local earlier = call("HGET", prefix .. "visits", key)
  if earlier then table.insert(trims, { "XDEL", prefix .. "pages", "0-" .. earlier }) end
  if not page then return set_field("visits", key, nil, earlier) end
  local id = add("visits", 1)
  add_to_stream("pages", id, worker, "page", page)
  set_field("visits", key, id, earlier)
end

function ops.set_value(name, value)
  set_field("notes", name, value)
end

function ops.lower(name, number)
  local old = call("HGET", prefix .. "notes", name)
  if not old or tonumber(number) < tonumber(old) then set_field("notes", name, number, old) end
end

local function add_news(by, field, value, size)
  add_to_stream("news", add("notes", 1), by, field, value)
  if job.notes % 100 == 0 then table.insert(trims, { "XTRIM", prefix .. "news", "MAXLEN", size }) end
end

-- The entries from other shards are small, so they go in as one, a MessagePack list.
local delivered = {}

function ops.append(field, entry, size)
  if not parcel.source then return add_news(worker, field, entry, size) end
  delivered[#delivered + 1], delivered.size = struct.pack(">BI4", 0xc6, #entry) .. entry, size
end

table.insert(endings, function()
  if not delivered[1] then return end
  add_news("", "entries", struct.pack(">BI4", 0xdd, #delivered) .. table.concat(delivered), delivered.size)
end)

function ops.set_count(group, name, value)
  set_field("table:" .. group, name, value ~= "0" and value)
  add("notices", 1)
end

function ops.count(name, field, change)
  add_to_field("table:" .. name, field, change)
  if name ~= "totals" then add("notices", 1) end
end

local function read_news(stream, after, oldest, last, into)
  if after == "" or tonumber(after) >= last then return end
  local first = math.max(after + 1, oldest)
  for _, entry in ipairs(call("XRANGE", prefix .. stream, "0-" .. first, "0-" .. last)) do
    local fields = entry[2]
    if fields[2] ~= worker then table.insert(into, { fields[3], fields[4] }) end
  end
end

-- The leader fits the model for all.
function ops.share_fit(fit)
  set_field("notes", "fit", fit)
  add("fits", 1)
end

function ops.read_fit(after)
  if (job.fits or 0) ~= tonumber(after) then reply.fit = call("HGET", prefix .. "notes", "fit") end
end

local function read_shared(after)
  if after == "" or (job.shares or 0) == tonumber(after) then return end
  for _, name in ipairs(call("ZRANGEBYSCORE", prefix .. "shares", "(" .. after, "+inf")) do
    table.insert(reply.shared, { name, call("HGET", prefix .. "shared", name) })
  end
end

function ops.news(shared_after, pages_after, values_after, most_values)
  read_shared(shared_after)
  read_news("pages", pages_after, earlier_pages - MAX_PAGES, earlier_pages, reply.pages)
  if values_after ~= "" and earlier_notes - values_after > tonumber(most_values) then
    return tell("too far behind", 1)
  end
  read_news("news", values_after, 0, earlier_notes, reply.values)
end
