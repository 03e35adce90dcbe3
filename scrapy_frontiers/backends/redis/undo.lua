-- Redis keeps what a script wrote before it failed. So each write notes how to take it back.
-- Pass "old" where it is known, false for nothing, to save a read.

-- Four values for each write: a command and its arguments. A table for each would be slow.
local journal, noted = {}, 0
-- These commands are run last, since they cannot be taken back.
local trims = {}

local function note(command, name, first, second)
  journal[noted + 1], journal[noted + 2], journal[noted + 3] = command, name, first
  journal[noted + 4], noted = second or false, noted + 4
end

-- Sets a field of a hash or, without a value, deletes it.
local function set_field(name, field, value, old)
  name = prefix .. name
  if old == nil then old = call("HGET", name, field) end
  if value then
    call("HSET", name, field, value)
  elseif old then
    call("HDEL", name, field)
  end
  note(old and "HSET" or "HDEL", name, field, old)
end

local function add_to_field(name, field, change)
  name = prefix .. name
  local sum = call("HINCRBY", name, field, change)
  local old = sum ~= tonumber(change) and sum - change
  note(old and "HSET" or "HDEL", name, field, old)
  if sum == 0 then call("HDEL", name, field) end
end

-- Sets the score of a member of a sorted set or, without a score, removes it.
local function set_score(name, member, score, old)
  name = prefix .. name
  if old == nil then old = call("ZSCORE", name, member) end
  if score then
    call("ZADD", name, score, member)
  elseif old then
    call("ZREM", name, member)
  end
  if old then note("ZADD", name, old, member) else note("ZREM", name, member) end
end

local function set_member(name, member, is_in)
  if call(is_in and "SADD" or "SREM", prefix .. name, member) == 1 then
    note(is_in and "SREM" or "SADD", prefix .. name, member)
  end
end

local function add_to_stream(name, id, by, field, value)
  id = string.format("0-%d", id)
  call("XADD", prefix .. name, id, "by", by, field, value)
  note("XDEL", prefix .. name, id)
end

local function roll_back()
  for at = noted, 4, -4 do
    redis.pcall(unpack(journal, at - 3, journal[at] and at or at - 1))
  end
end
