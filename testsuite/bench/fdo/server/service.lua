-- A small shop: see server.c.
local items = {}

---@param value any
---@return string
local function json(value)
  if type(value) == "string" then return string.format("%q", value) end
  if type(value) ~= "table" then return tostring(value) end
  local keys, parts = {}, {}
  for key in pairs(value) do keys[#keys + 1] = key end
  table.sort(keys)
  for i, key in ipairs(keys) do parts[i] = '"' .. key .. '":' .. json(value[key]) end
  return "{" .. table.concat(parts, ",") .. "}"
end

---@type table<string, fun(id: integer, query: table<string, string>): any>
local routes = {
  ["GET item"] = function(id) return items[id] or error("no such item") end,
  ["PUT item"] = function(id, query)
    items[id] = { id = id, price = tonumber(query.price), tag = query.tag:upper() }
    return items[id]
  end,
  ["GET list"] = function(id) return { items[id] or false, items[id + 1] or false } end,
  ["POST sum"] = function(id, query)
    return load("local n = ... return n * " .. query.price .. " + math.sqrt(n)")(id)
  end,
}

---@param request string
---@return string
function answer(request)
  local method, route, id, rest = request:match("^(%u+) /(%l+)/(%d+)%?(%S+)")
  local query, headers = {}, {}
  for key, value in rest:gmatch("(%w+)=([^&]+)") do query[key] = value end
  for key, value in request:gmatch("\n(%a+): ([^\r]+)") do headers[key:lower()] = value end
  local found, result = pcall(routes[method .. " " .. route], math.tointeger(tonumber(id)), query)
  local body = found and json(result) or "{}"
  return string.format("HTTP/1.1 %d\r\nSet-Cookie: %s\r\nContent-Length: %d\r\n\r\n%s",
    found and 200 or 404, headers.cookie, #body, body)
end
