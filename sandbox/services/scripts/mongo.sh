# shellcheck shell=bash
# MongoDB. A login is checked if a client gives one, but none is required. HELPER is the text of mongo.cjs.

NODE=/opt/hutch/node/bin/node

seed() {
    mkdir "$1"
    # Later drivers don't connect to MongoDB 4.2. Nor does the shell, but that server has one of its own.
    npm install --prefix "$PREFIX/shell" --ignore-scripts --omit=optional --no-package-lock mongosh@2 mongodb@6.20.0
    "$BIN/mongod" --version
}

serve() {
    rm -f "$RUN"/mongodb-*.sock
    local listen
    listen=$(addresses ,)
    if [[ $listen == *::1 ]]; then set -- --ipv6; fi
    exec "$BIN/mongod" --dbpath "$FILES" --bind_ip "$listen" --port "$PORT" --unixSocketPrefix "$RUN" --quiet \
        --wiredTigerCacheSizeGB 0.25 --journalCommitInterval 10 --setParameter diagnosticDataCollectionEnabled=false \
        --wiredTigerEngineConfigString 'log=(file_max=10MB,prealloc=false)' ${REPLICA_SET:+--replSet "$REPLICA_SET"} "$@"
}

client() {
    local word address=(--host "$ADDRESS" --port "$PORT")
    for word in "${@:2}"; do
        case $word in --host* | --port* | --uri* | -h | mongodb://* | *:[0-9]*/* | --nodb) address=() ;; esac
    done
    case $1 in
        mongo | mongosh)
            if [[ -x $BIN/mongo ]]; then exec "$BIN/mongo" "${address[@]}" "${@:2}"; fi
            exec /opt/hutch/node/bin/node "$PREFIX/shell/node_modules/.bin/mongosh" "${address[@]}" "${@:2}"
            ;;
        *) exec "$BIN/$1" "${address[@]}" "${@:2}" ;;
    esac
}

helper() { NODE_PATH=$PREFIX/shell/node_modules "$NODE" -e "$HELPER" "$1"; }

is_ready() { [[ -S $RUN/mongodb-$PORT.sock ]] && helper ready; }
make_accounts() { helper accounts; }
flush() { helper flush; }
tables() { helper tables; }
rows() { helper rows; }
databases() { helper databases; }
dump() { "$RUN/bin/mongodump" --quiet --archive --db="$DATABASE"; }

load() {
    local first=${DATABASES%%$'\n'*}
    if [[ $1 == *.js ]]; then "$RUN/bin/mongosh" --quiet "mongodb://$ADDRESS:$PORT/${first:-test}" "$1" >&2; fi
}
