# shellcheck shell=bash
# Redis and Valkey, whose programs differ only in their names.

serve() {
    local more=(--appendfsync no) bind
    if [[ $DURABLE ]]; then more=(--appendfsync always); fi
    if [[ ${DB_USER:-default} != default ]]; then more+=(--user "$DB_USER" on ">$DB_PASSWORD" '~*' '&*' +@all); fi
    read -ra bind <<<"$(addresses ' ')"
    rm -f "$RUN/redis.sock"
    exec "$BIN/$PROGRAM-server" --dir "$FILES" --bind "${bind[@]}" --port "$PORT" --unixsocket "$RUN/redis.sock" \
        --requirepass "$DB_PASSWORD" --protected-mode no --appendonly yes --save '' "${more[@]}"
}

client() {
    if [[ $DB_PASSWORD ]]; then export REDISCLI_AUTH=${REDISCLI_AUTH-$DB_PASSWORD}; fi
    exec "$BIN/$PROGRAM-cli" -h "$ADDRESS" -p "$PORT" "${@:2}"
}

admin() { "$RUN/bin/redis-cli" -s "$RUN/redis.sock" -e --raw "$@"; }

is_ready() { [[ -S $RUN/redis.sock && $(admin ping) == PONG ]]; }

# Defines `keys`, those that don't expire, and `value`, which does not depend on the order inside the server.
CONTENT="
local keys = {}
for _, key in ipairs(redis.call('keys', '*')) do
    if redis.call('ttl', key) == -1 then keys[#keys + 1] = key end
end
table.sort(keys)
local function value(key)
    local kind, items = redis.call('type', key).ok, {}
    if kind == 'string' then return redis.call('get', key)
    elseif kind == 'list' then items = redis.call('lrange', key, 0, -1)
    elseif kind == 'zset' then items = redis.call('zrange', key, 0, -1, 'withscores')
    elseif kind == 'stream' then items = redis.call('xrange', key, '-', '+')
    elseif kind == 'set' then
        items = redis.call('smembers', key)
        table.sort(items)
    elseif kind == 'hash' then
        local fields = redis.call('hkeys', key)
        table.sort(fields)
        for at, field in ipairs(fields) do items[at] = {field, redis.call('hget', key, field)} end
    else return redis.sha1hex(redis.call('dump', key)) end
    return cjson.encode(items)
end"

tables() {
    local number numbers
    numbers=$(admin info keyspace | sed -n 's/^db\([0-9]*\):.*/\1/p')
    for number in $numbers; do
        admin -n "$number" eval "$CONTENT
            local sum, columns = '', {'key', 'value'}
            for _, key in ipairs(keys) do sum = redis.sha1hex(sum .. redis.sha1hex(key) .. value(key)) end
            return cjson.encode({database = ARGV[1], name = 'keys', columns = columns, text_columns = columns,
                key = {'key'}, rows = #keys, checksum = sum})" 0 "$number"
    done
}

rows() {
    admin -n "$DATABASE" eval "$CONTENT
        local rows = {}
        for at = $OFFSET + 1, math.min(#keys, $OFFSET + $LIMIT) do
            rows[#rows + 1] = cjson.encode({keys[at], string.sub(value(keys[at]), 1, math.min(4 * $WIDTH, 2 ^ 30))})
        end
        return rows" 0
}

databases() { if [[ $(admin info keyspace) == *keys=* ]]; then echo '"all"'; fi; }

dump() {
    admin save >/dev/null
    cat "$FILES/dump.rdb"
    rm "$FILES/dump.rdb"
}
