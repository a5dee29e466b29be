# The host sets the variables in capitals.
# shellcheck shell=bash disable=SC2153
# What all services share. A program's script follows this one, and then the name of the function to run.
#
# ROOT         holds data/ and backups/. DURABLE is set if they are the user's.
# STORE        one service's folder in data/. In its current/ are the server's files/ and our notes on them.
# RUN          one service's sockets and clients, which go with the container.
# PREFIX       the program, with a ready-made data folder in seed/.
# STORES       the services that an operation is about, one a line. If it is unset, that is all of them.
#
# A program's script defines serve, is_ready and client, and those of the functions below that it needs.

set -euo pipefail
shopt -s nullglob
# The project's own variables are meant for its app.
unset "${!PG@}" "${!MYSQL@}" "${!MP_@}" NODE_OPTIONS LD_PRELOAD LD_LIBRARY_PATH
CURRENT=${STORE-}/current
FILES=$CURRENT/files
BIN=${PREFIX-}/bin

seed() { mkdir "$1"; }  # Fills the new folder $1 with what every first start needs.
make_accounts() { :; }  # Makes the users and databases. It runs again when they change.
load() { :; }           # Runs the init script $1, if it knows its ending.
flush() { :; }          # Hands the kernel all that the server has confirmed.
tables() { :; }         # Prints a line of JSON for each table.
databases() { :; }      # Prints each database that can be dumped, as a JSON string.

install() {
    (umask 077 && : >>"$PREFIX.lock") # A task that could open the lock could hold it.
    exec 9<"$PREFIX.lock"
    flock 9
    [[ -e $PREFIX/ready ]] && return
    rm -rf "$PREFIX" && mkdir "$PREFIX"
    trap '[[ -e $PREFIX/ready ]] || rm -rf "$PREFIX"' EXIT
    echo "$(uname -m) $(getconf GNU_LIBC_VERSION)"
    tar -x -C "$PREFIX"
    rm "$PREFIX/whole" # The archive's last member: tar itself accepts one that is cut between two.
    seed "$PREFIX/seed" >&2
    chmod -R a+rX,go-w "$PREFIX"
    sync -f "$PREFIX"
    touch "$PREFIX/ready"
}

# The addresses to listen on, separated by $1.
addresses() {
    printf %s "$ADDRESS"
    if [[ $ADDRESS == 127.0.0.1 ]] && grep -qs '^0*1 ' /proc/net/if_inet6; then printf %s "$1::1"; fi
}

# Writes the user's data to the disk. One call for the file system is quicker than one for each of a thousand files.
persist() { if [[ $DURABLE ]]; then sync -f "$ROOT"; fi; }

# Holds the store $1 until this process and all its children end, and undoes a replacement that was cut short.
lock() {
    mkdir -p "$1"
    exec 9>>"$1/lock"
    flock -w 10 9 || { echo "Another process holds $1." >&2 && exit 1; }
    if [[ -d $1/old && ! -d $1/current ]]; then mv "$1/old" "$1/current"; fi
    if [[ -d $1/old || -d $1/new ]]; then rm -rf "$1/old" "$1/new"; fi
}

start() {
    lock "$STORE"
    if [[ ! -d $CURRENT || -e $CURRENT/unfinished ]]; then
        mkdir "$STORE/new"
        : >"$STORE/new/unfinished"
        echo "$SERIES" >"$STORE/new/version"
        cp -R "$PREFIX/seed" "$STORE/new/files"
        swap_in "$STORE"
    fi
    if [[ $(<"$CURRENT/version") != "$SERIES" ]]; then
        echo "The data is from another version." >&2
        exit 1
    fi
    chmod 700 "$FILES"
    mkdir -p "$RUN"
    serve
}

swap_in() {
    if [[ -d $1/current ]]; then mv "$1/current" "$1/old"; fi
    mv "$1/new" "$1/current"
    if [[ $DURABLE ]]; then sync "$1"; fi
    if [[ -d $1/old ]]; then rm -rf "$1/old"; fi
}

# Runs beside `start`, and ends when the service can be used.
finish() {
    write_clients
    local found
    until is_ready >/dev/null 2>&1; do
        if ((SECONDS < 3)); then sleep 0.01; else sleep 0.1; fi
        if ((SECONDS > 180)) && ! is_ready >&2; then echo "It does not answer." >&2 && exit 1; fi
    done
    if [[ ! -e $CURRENT/accounts || $(<"$CURRENT/accounts") != "$ACCOUNTS" ]]; then
        make_accounts >/dev/null
        echo "$ACCOUNTS" >"$CURRENT/accounts"
    fi
    # A project often gets its first init script only after the service has been started for it.
    if [[ $INIT && ! -e $CURRENT/loaded && ! -e $CURRENT/unfinished ]] && found=$(tables) && [[ ! $found ]]; then
        : >"$CURRENT/unfinished"
    fi
    if [[ -e $CURRENT/unfinished ]]; then
        if [[ $INIT ]]; then run_init_scripts >/dev/null; fi
        persist
        rm "$CURRENT/unfinished"
        if [[ $DURABLE ]]; then sync "$CURRENT"; fi
    fi
}

# $RUN/bin has the clients, which connect to this service unless told otherwise. $RUN/exec runs a command beside them.
write_clients() {
    local name files=()
    for name in $CLIENTS; do files+=("$RUN/bin/$name"); done
    mkdir -p "$RUN/bin"
    {
        echo '#!/bin/bash'
        declare -p PROGRAM PREFIX BIN RUN ADDRESS PORT DB_USER DB_PASSWORD ROOT_PASSWORD DATABASES | sed 's/^declare -x/declare/'
        declare -f client
        # shellcheck disable=SC2016
        echo 'client "${0##*/}" "$@"'
    } | tee "${files[@]}" >/dev/null
    # shellcheck disable=SC2016
    printf '#!/bin/bash\n%s\nPATH=%q:$PATH\nexec "$@"\n' "$OWN_ENV" "$RUN/bin" >"$RUN/exec"
    chmod +x "$RUN/exec" "${files[@]}"
}

# On the PATH, a client is that of the first service which has it.
link_clients() {
    local folder clients
    mkdir -p /scratch/bin
    while read -r folder; do
        clients=("$folder"/bin/*)
        if ((${#clients[@]})); then ln -sf "${clients[@]}" /scratch/bin; fi
    done < <(tac <<<"$FOLDERS")
}

run_init_scripts() {
    local name source file
    rm -rf "$RUN/init" && mkdir "$RUN/init"
    cd /workspace
    while read -r name && read -r source; do
        if [[ -d $source ]]; then
            cp -RL -- "$source/." "$RUN/init"
        elif [[ -e $source || $name == *.* && $name != *.d ]]; then # Docker too takes a missing folder as empty.
            cp -L -- "$source" "$RUN/init/$name"
        fi
    done <<<"$INIT"
    cd "$RUN/init"
    for file in *; do
        [[ -f $file ]] || continue
        case $file in *.gz) gunzip -f -- "$file" && file=${file%.gz} ;; esac
        case $file in *.sh | *.sql | *.js) sed -i '1s/^\xef\xbb\xbf//; s/\r$//' "./$file" ;; esac
        case $file in
            *.sh) "$RUN/exec" bash -e "./$file" ;;
            *) load "./$file" ;;
        esac || { echo "The init script $file failed." >&2 && exit 1; }
        : >"$CURRENT/loaded"
    done
}

# Sets `stores` to the STORES, or else to all that the folder $1 has.
list_stores() {
    if [[ -v STORES ]]; then
        mapfile -t stores < <(printf %s "$STORES")
    else
        stores=("$1"/*/*)
        stores=("${stores[@]#"$1"/}")
    fi
}

# Prints a line with the version of each store's data, and then one for each program that is installed.
survey() {
    local store folder version
    list_stores "$ROOT/data"
    for store in "${stores[@]}"; do
        version=
        for folder in "$ROOT/data/$store"/{old,current}; do
            if [[ -e $folder/version && ! -e $folder/unfinished ]]; then read -r version <"$folder/version"; fi
        done
        echo "$version"
    done
    installed
}

installed() {
    local program
    for program in /opt/programs/*/ready; do echo "${program%/*}"; done
}

delete() {
    local store
    list_stores "$ROOT/data"
    for store in "${stores[@]/#/$ROOT/data/}"; do
        lock "$store"
        if [[ -d $store/current ]]; then mv "$store/current" "$store/new" && rm -rf "$store/new"; fi
    done
}

# The servers are paused, so this is the state that a crash would leave. They all recover from that.
copy() {
    local store
    rm -rf "$ROOT"/backups/*.draft && mkdir -p "$ROOT/backups/$LABEL.draft"
    list_stores "$ROOT/data"
    for store in "${stores[@]}"; do
        if [[ -d $ROOT/data/$store/current ]]; then
            mkdir -p "$ROOT/backups/$LABEL.draft/${store%/*}"
            cp -R --reflink=auto "$ROOT/data/$store/current" "$ROOT/backups/$LABEL.draft/$store"
        fi
    done
}

keep_copy() {
    persist
    drop_backup
    mv "$ROOT/backups/$LABEL.draft" "$ROOT/backups/$LABEL"
    if [[ $DURABLE ]]; then sync "$ROOT/backups"; fi
}

restore() {
    local store
    list_stores "$ROOT/backups/$LABEL"
    for store in "${stores[@]}"; do
        lock "$ROOT/data/$store"
        cp -R --reflink=auto "$ROOT/backups/$LABEL/$store" "$ROOT/data/$store/new"
        persist
        swap_in "$ROOT/data/$store"
    done
}

backups() {
    local folder
    for folder in "$ROOT"/backups/*; do echo "${folder##*/}"; done
}

drop_backup() {
    rm -rf "$ROOT"/backups/*.dropped
    if [[ -d $ROOT/backups/$LABEL ]]; then
        mv "$ROOT/backups/$LABEL" "$ROOT/backups/$LABEL.dropped"
        rm -rf "$ROOT/backups/$LABEL.dropped"
    fi
}

# Prints 8 bytes for each cell. `rows` prints each row as a JSON array.
hashes() {
    rows | PYTHONUNBUFFERED='' PYTHONHASHSEED=0 /usr/bin/python3 -S -P -c '
import array, json, os, sys
for line in filter(bytes.strip, sys.stdin.buffer):
    row = json.loads(line.decode(errors="surrogateescape"))
    if len(row) != int(os.environ["COLUMN_COUNT"]):
        sys.exit("The columns have changed.")
    sys.stdout.buffer.write(array.array("q", [0 if cell is None else hash(cell) or 1 for cell in row]))'
}
