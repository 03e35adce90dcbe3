-- Cookies and tokens. The sorted set has the number of each one's latest change, and the hash
-- "sites" has that of each site's, for the workers on its subdomains.

function ops.share(name, value, site)
  set_field("shared", name, value)
  set_score("shares", name, add("shares", 1))
  set_field("sites", site, job.shares)
end

function ops.forget_shared()
  table.insert(trims, { "UNLINK", prefix .. "shared", prefix .. "shares", prefix .. "sites" })
end
