"""What Redis runs for rate limits. Times are microseconds, by its own clock.

Only the starts decide whether there is room. A line decides who gets it, and may be lost.
"""

# KEYS: the lines, each scored by when it has stalled unless someone comes. Then five for each rate:
#   starts  scored by time. 0.1.0 shares this one and the next
#   keep    for how long, which is the longest window that any user of the key has asked about
#   line    the waiters, scored by ticket: the time at which each was first refused
#   due     the same, scored by when each is expected
#   late    the tickets of those that did not come, for when they do
VISIT = """
local request, clock = cjson.decode(ARGV[1]), redis.call('TIME')
local now, name, grace = clock[1] * 1000000 + clock[2], request.name, request.grace
local AT_ONCE, MOST_LATE, POLL, MOMENT, DAY = 100, 10000, 250000, 10000, 86400000000

local function score(key, member)
    return tonumber(redis.call('ZSCORE', key, member) or nil)
end

local function keep_for(key, time)
    local milliseconds = math.min(math.ceil(time / 1000) + 1, 2 ^ 42)
    if redis.call('PTTL', key) < milliseconds then
        redis.call('PEXPIRE', key, milliseconds)
    end
end

local function remove(rate, waiter)
    redis.call('ZREM', rate.line, waiter)
    redis.call('ZREM', rate.due, waiter)
end

-- The soonest that there is room for one with so many ahead of it.
local function turn(rate, ahead)
    local soonest = now
    for _, window in ipairs(rate.windows) do
        local count, length = window[1], window[2]
        if ahead >= count then
            local rounds = math.floor(ahead / count)
            soonest = math.max(soonest, turn(rate, ahead % count) + rounds * length)
        else
            local rank = count - 1 - ahead
            local must_leave = redis.call('ZREVRANGE', rate.starts, rank, rank, 'WITHSCORES')[2]
            soonest = math.max(soonest, must_leave and must_leave + length or now)
        end
    end
    return soonest
end

local rates, ticket = {}, now
for n, title in ipairs(request.lines) do
    local rate = {title = title, windows = cjson.decode(title:match(' (.*)'))}
    rate.starts, rate.keep, rate.line, rate.due, rate.late = unpack(KEYS, 5 * n - 3, 5 * n + 1)
    -- With fewer than this ahead, a turn depends only on starts that have been made.
    rate.front = rate.windows[1][1]
    rate.has_line = redis.call('EXISTS', rate.line, rate.late) > 0
    rates[n] = rate
    if rate.has_line then
        for waiter, still_waits in pairs(request.news or {}) do
            local ahead = redis.call('ZRANK', rate.line, waiter)
            if not still_waits then
                remove(rate, waiter)
            elseif ahead then
                local due = math.min(score(rate.due, waiter), turn(rate, ahead))
                redis.call('ZADD', rate.due, due, waiter)
            end
        end
        local late = redis.call('ZRANGEBYSCORE', rate.due, '-inf', now - grace, 'LIMIT', 0, 1000)
        for _, waiter in ipairs(late) do
            redis.call('ZADD', rate.late, score(rate.line, waiter) or now, waiter)
            remove(rate, waiter)
        end
        if #late > 0 then
            redis.call('ZREMRANGEBYRANK', rate.late, 0, -MOST_LATE - 1)
            keep_for(rate.late, DAY)
        end
        if name then
            ticket = math.min(ticket, score(rate.line, name) or score(rate.late, name) or now)
        end
    end
end

local start_at = now
for _, rate in ipairs(rates) do
    rate.ahead = rate.has_line and redis.call('ZCOUNT', rate.line, '-inf', ticket - 1) or 0
    rate.turn = turn(rate, rate.ahead)
    start_at = math.max(start_at, rate.turn)
end
local is_admitted = request.start and start_at == now

-- Those at the front that would come too late, if nobody called them.
local calls = {}
for _, rate in ipairs(rates) do
    if rate.has_line and request.may_call then
        local last = math.min(rate.front - (is_admitted and 0 or 1), AT_ONCE)
        for ahead = 0, last do
            local waiter = redis.call('ZRANGE', rate.line, ahead, ahead)[1]
            if not waiter then
                break
            elseif waiter ~= name then
                local at = turn(rate, ahead) + (ahead == rate.front and MOMENT or 0)
                if (score(rate.due, waiter) or now) <= at + MOMENT then
                    break
                end
                calls[#calls + 1] = {waiter, at - now}
            end
        end
    end
end

local waits = {}
for n, rate in ipairs(rates) do
    local wait = rate.turn - now
    if request.start and #calls == 0 then
        local keep = tonumber(redis.call('GET', rate.keep) or 0)
        for _, window in ipairs(rate.windows) do
            keep = math.max(keep, window[2])
        end
        if is_admitted then
            redis.call('ZADD', rate.starts, now, request.start)
        end
        local expiry = math.ceil(keep / 1000) + 1
        redis.call('ZREMRANGEBYSCORE', rate.starts, '-inf', now - keep)
        redis.call('PEXPIRE', rate.starts, expiry)
        redis.call('SET', rate.keep, keep, 'PX', expiry)
    end
    if name and #calls == 0 then
        if rate.has_line then
            remove(rate, name)
            redis.call('ZREM', rate.late, name)
        end
        -- It keeps no turn that another rate would stop it from taking.
        if not is_admitted and rate.turn + grace >= start_at then
            local back_in = start_at - now
            if request.polls then
                back_in, wait = math.min(back_in, POLL), math.min(wait, POLL)
            elseif rate.ahead >= rate.front then
                -- Those ahead will each be a little late. It is called, and its timer is a spare.
                back_in, wait = 2 * back_in, 2 * wait
            end
            redis.call('ZADD', rate.line, ticket, name)
            redis.call('ZADD', rate.due, now + back_in, name)
            redis.call('ZADD', KEYS[1], now, rate.title)
            for _, key in ipairs({rate.line, rate.due, KEYS[1]}) do
                keep_for(key, back_in + DAY)
            end
            rate.has_line = true
        end
    end
    local room_at = rate.ahead == 0 and rate.turn or turn(rate, 0)
    if rate.has_line and redis.call('EXISTS', rate.line) == 1 then
        redis.call('ZADD', KEYS[1], 'XX', turn(rate, 0) + grace, rate.title)
    elseif rate.has_line or not request.start then
        redis.call('ZREM', KEYS[1], rate.title)
    end
    waits[n] = {wait, room_at - now}
end
return {waits, calls}
"""

STALLED = """
local clock = redis.call('TIME')
return redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', clock[1] * 1000000 + clock[2], 'LIMIT', 0, 1000)
"""
