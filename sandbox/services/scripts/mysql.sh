# The host sets the variables in capitals.
# shellcheck shell=bash disable=SC2153
# MySQL. Hutch has an account of its own on the socket, so a project may change root's password.

# Without native AIO, a paused server has no write under way.
SETTINGS=(--no-defaults --basedir="$PREFIX" --skip-log-bin --innodb-use-native-aio=0 --innodb-redo-log-capacity=16M)
if ((EUID == 0)); then SETTINGS+=(--user=root); fi # A rootless engine maps the user to this id.
if [[ ${DB_USER-} == root ]]; then ROOT_PASSWORD=${ROOT_PASSWORD:-$DB_PASSWORD}; fi
SYSTEM="('mysql', 'sys', 'information_schema', 'performance_schema')"

seed() {
    printf '%s;\n' 'create user hutch@localhost' 'grant all on *.* to hutch@localhost with grant option' >/tmp/account.sql
    "$BIN/mysqld" "${SETTINGS[@]}" --initialize-insecure --datadir="$1" --init-file=/tmp/account.sql
    rm "$1/auto.cnf"
}

serve() {
    local more=()
    if [[ ! $DURABLE ]]; then more+=(--innodb-flush-log-at-trx-commit=2 --innodb-doublewrite=0 --innodb-flush-method=nosync); fi
    if [[ $SERIES == 8.4 ]]; then more+=(--mysql-native-password=ON); fi
    rm -f "$RUN"/mysql.*
    exec "$BIN/mysqld" "${SETTINGS[@]}" --datadir="$FILES" --bind-address="$(addresses ,)" --port="$PORT" \
        --socket="$RUN/mysql.sock" --pid-file="$RUN/mysql.pid" --mysqlx=OFF --skip-name-resolve \
        --secure-file-priv=NULL "${more[@]}"
}

admin() { "$BIN/$1" --no-defaults -S "$RUN/mysql.sock" -u hutch --default-character-set=utf8mb4 "${@:2}"; }
sql() { admin mysql --batch --raw --skip-column-names --binary-mode "$@"; }
read_only() {
    sql --quick --init-command="set transaction_read_only = 1, lock_wait_timeout = 5, group_concat_max_len = 1 << 24,
        sql_mode = '', time_zone = '+00:00'"
}

is_ready() { [[ -S $RUN/mysql.sock ]] && admin mysqladmin ping; }

client() {
    local name=${1/mariadb/mysql}
    export MYSQL_UNIX_PORT=$RUN/mysql.sock MYSQL_TCP_PORT=${MYSQL_TCP_PORT-$PORT} MYSQL_PWD=${MYSQL_PWD-$ROOT_PASSWORD}
    case ${2-} in --defaults-* | --no-defaults) exec "$BIN/${name/-/}" "${@:2}" ;; esac
    exec "$BIN/${name/-/}" -u root --default-character-set=utf8mb4 "${@:2}"
}

text() { local it=${1//\\/\\\\} && printf "'%s'" "${it//\'/\'\'}"; }
name() { printf '\140%s\140' "${1//\`/\`\`}"; }

account() {
    local method=
    # Clients of MariaDB and of MySQL 5 may know no newer method.
    if [[ $STAND_IN && $SERIES == 8.* ]]; then method='with mysql_native_password'; fi
    echo "create user if not exists $1; alter user $1 identified $method by $(text "$2");"
}

make_accounts() {
    local database host
    {
        for host in localhost "'%'"; do
            account "root@$host" "$ROOT_PASSWORD"
            echo "grant all on *.* to root@$host with grant option;"
        done
        if [[ ${DB_USER:-root} != root ]]; then account "$(text "$DB_USER")" "$DB_PASSWORD"; fi
        while IFS= read -r database && [[ $database ]]; do
            echo "create database if not exists $(name "$database");"
            echo "grant all on $(name "$database").* to $(text "${DB_USER:-root}");"
        done <<<"$DATABASES"
    } | sql
}

load() {
    local first=${DATABASES%%$'\n'*}
    if [[ $1 == *.sql ]]; then "$RUN/bin/mysql" ${first:+"--database=$first"} <"$1"; fi
}

# Pieces of the queries that write queries, over information_schema.columns.
quoted() { echo "concat('\`', replace($1, '\`', '\`\`'), '\`')"; }
COLUMN=$(quoted column_name)
RELATION="concat($(quoted c.table_schema), '.', $(quoted c.table_name))"
CELL="if(data_type regexp 'binary|blob|^bit|geom|point|linestring|polygon|vector',
    concat('hex(', $COLUMN, ')'), concat('convert(', $COLUMN, ' using utf8mb4)'))"
listing() { echo "concat('json_array(', coalesce(group_concat($1 order by ordinal_position), ''), ')')"; }

tables() {
    read_only <<SQL | read_only
select concat('select json_object(''database'', ', quote(c.table_schema), ', ''name'', ', quote(c.table_name),
    ', ''columns'', ', $(listing 'quote(column_name)'),
    ', ''text_columns'', ', $(listing "if(data_type regexp 'char|text|json|binary|blob|enum|set', quote(column_name), null)"),
    ', ''key'', ', $(listing "if(column_key = 'PRI', quote(column_name), null)"),
    ', ''rows'', count(*), ''checksum'', concat(coalesce(sum(cast(conv(left(sha2(', $(listing "$CELL"),
    ', 256), 15), 16, 10) as unsigned)), 0))) from ', $RELATION, ';')
from information_schema.columns c join information_schema.tables t using (table_schema, table_name)
where table_type = 'BASE TABLE' and c.table_schema not in $SYSTEM group by c.table_schema, c.table_name;
SQL
}

rows() {
    read_only <<SQL | read_only
select concat('select ', $(listing "concat('left(', $CELL, ', $WIDTH)')"), ' from ', $(text "$(name "$DATABASE").$(name "$TABLE")"),
    ' order by ', coalesce(group_concat(if(column_key = 'PRI', $COLUMN, null) order by ordinal_position), 'null'),
    ' limit $LIMIT offset $OFFSET;')
from information_schema.columns where table_schema = $(text "$DATABASE") and table_name = $(text "$TABLE");
SQL
}

databases() { sql -e "select json_quote(schema_name) from information_schema.schemata where schema_name not in $SYSTEM"; }

dump() {
    admin mysqldump --single-transaction --routines --events --hex-blob --no-tablespaces --set-gtid-purged=OFF \
        -- "$DATABASE"
}
