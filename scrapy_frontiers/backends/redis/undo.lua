-- Redis keeps what a script wrote before it failed. So each write notes how to take it back.
-- Pass "old" where it is known, false for nothing, to save a read.

local journal = {}

local function write(undo, ...)
  call(...)
  journal[#journal + 1] = undo
end

-- Sets a field of a hash or, without a value, deletes it.
local function set_field(name, field, value, old)
  name = prefix .. name
  if old == nil then old = call("HGET", name, field) end
  local undo = old and { "HSET", name, field, old } or { "HDEL", name, field }
  if value then
    write(undo, "HSET", name, field, value)
  elseif old then
    write(undo, "HDEL", name, field)
  end
end

local function add_to_field(name, field, change)
  local old = call("HGET", prefix .. name, field)
  local sum = (old or 0) + change
  set_field(name, field, sum ~= 0 and sum or nil, old)
end

-- Sets the score of a member of a sorted set or, without a score, removes it.
local function set_score(name, member, score, old)
  name = prefix .. name
  if old == nil then old = call("ZSCORE", name, member) end
  local undo = old and { "ZADD", name, old, member } or { "ZREM", name, member }
  if score then
    write(undo, "ZADD", name, score, member)
  elseif old then
    write(undo, "ZREM", name, member)
  end
end

local function set_member(name, member, is_in)
  if call(is_in and "SADD" or "SREM", prefix .. name, member) == 1 then
    journal[#journal + 1] = { is_in and "SREM" or "SADD", prefix .. name, member }
  end
end

local function roll_back()
  for at = #journal, 1, -1 do redis.pcall(unpack(journal[at])) end
end
