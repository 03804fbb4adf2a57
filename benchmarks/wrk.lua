-- Runs an HttpLoad (see wrk.py) read from standard input. Prints "rate p50 p99", or fails on an unexpected response.

local path, body, expected_text, expected_count
local rows = {}
local row_index = -1 -- wrk generates one request that it never sends

function init()
  path, body, expected_text, expected_count = io.read(), io.read(), io.read(), tonumber(io.read())
  for line in io.lines() do rows[#rows + 1] = line end
  if body ~= "" then
    wrk.method = "POST"
    wrk.headers["Content-Type"] = "application/json"
  end
  failure_count = 0 -- global, as is first_failure, so that done() can read it
end

function request()
  local values, column = {}, 0
  for value in rows[row_index % #rows + 1]:gmatch("[^\t]+") do
    column = column + 1
    values[tostring(column)] = value
  end
  row_index = row_index + 1
  return wrk.format(nil, (path:gsub("%$(%d)", values)), nil, body ~= "" and body:gsub("%$(%d)", values) or nil)
end

local function count_occurrences(text, substring)
  local count, _, last = 0, text:find(substring, 1, true)
  while last do
    count = count + 1
    _, last = text:find(substring, last + 1, true)
  end
  return count
end

function response(status, _, response_body)
  if status ~= 200 or count_occurrences(response_body, expected_text) ~= expected_count then
    failure_count = failure_count + 1
    first_failure = first_failure or status .. " " .. response_body:sub(1, 500)
  end
end

local worker

function setup(thread) worker = thread end

local function fail(...)
  io.stderr:write(string.format(...))
  os.exit(1)
end

function done(summary, latency)
  local errors = summary.errors
  local socket_errors = errors.connect + errors.read + errors.write + errors.timeout
  if worker:get("failure_count") > 0 then
    fail("%d of %d responses were unexpected. The first: %s",
      worker:get("failure_count"), summary.requests, worker:get("first_failure"))
  elseif socket_errors > 0 or summary.requests == 0 then
    fail("%d requests completed and %d had socket errors or timeouts", summary.requests, socket_errors)
  end
  print(summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3)
end
