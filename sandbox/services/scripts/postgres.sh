# The host sets the variables in capitals.
# shellcheck shell=bash disable=SC2153
# PostgreSQL. Hutch comes in by the socket, which needs no password, as in the official image.

seed() { "$BIN/initdb" -D "$1" -U postgres -A trust -E UTF8 --locale=C.UTF-8 --no-sync; }

serve() {
    local method=trust speed=()
    if [[ $DB_PASSWORD ]]; then method=md5; fi # This means SCRAM where the password is stored that way.
    if [[ ! $DURABLE ]]; then speed=(-c fsync=off -c full_page_writes=off); fi
    printf 'local %s all trust\nhost %s all all %s\n' all all $method replication replication $method >"$RUN/hba"
    rm -f "$FILES/postmaster.pid" "$RUN"/.s.PGSQL.*
    if ((EUID == 0)); then export LD_PRELOAD=/opt/hutch/uid.so; fi # See docker/uid.c.
    exec "$BIN/postgres" -D "$FILES" -h "$(addresses ,)" -p "$PORT" -k "$RUN" -c hba_file="$RUN/hba" \
        -c max_wal_size=256MB "${speed[@]}"
}

is_ready() { [[ -S $RUN/.s.PGSQL.$PORT ]] && "$BIN/pg_isready" -h "$RUN" -p "$PORT" -U postgres -d template1; }

client() {
    local first=${DATABASES%%$'\n'*}
    export PGHOST=${PGHOST-$RUN} PGPORT=${PGPORT-$PORT} PGUSER=${PGUSER-$DB_USER} PGPASSWORD=${PGPASSWORD-$DB_PASSWORD}
    export PGDATABASE=${PGDATABASE-${first:-$DB_USER}}
    exec "$BIN/$1" "${@:2}"
}

# Runs a client as the superuser, on the database $1.
admin() { PGHOST=$RUN PGPORT=$PORT PGUSER=postgres PGCLIENTENCODING=UTF8 PGDATABASE=$1 "$BIN/$2" "${@:3}"; }
sql() { admin "$1" psql -XqAt -v ON_ERROR_STOP=1 "${@:2}"; }
read_only() { PGOPTIONS='-c default_transaction_read_only=on -c lock_timeout=5s -c search_path=pg_catalog' sql "$@"; }

# Copying the files is quicker than logging them, unless each checkpoint has to wait for the disk.
strategy() { if ((SERIES >= 15)) && [[ ! $DURABLE ]]; then echo 'strategy file_copy'; fi; }

make_accounts() {
    sql template1 -v user="$DB_USER" -v password="$DB_PASSWORD" -v names="${DATABASES:-$DB_USER}" \
        -v strategy="$(strategy)" <<'SQL'
select format('create role %I', :'user') where not exists (select from pg_roles where rolname = :'user') \gexec
select format('alter role %I login superuser createdb createrole password %L', :'user', nullif(:'password', '')) \gexec
select distinct format('create database %I owner %I %s', name, :'user', :'strategy')
from unnest(string_to_array(:'names', E'\n')) name where name not in (select datname from pg_database) \gexec
SQL
}

load() { if [[ $1 == *.sql ]]; then "$RUN/bin/psql" -Xq -v ON_ERROR_STOP=1 -f "$1"; fi; }

OWN='not datistemplate and datallowconn and datconnlimit <> -2'

tables() {
    local database names
    names=$(sql template1 -c "select datname from pg_database where $OWN")
    [[ $names ]] || return 0
    while IFS= read -r database; do
        read_only "$database" <<'SQL'
select format(
    $$select jsonb_build_object('rows', count(*), 'checksum',
        coalesce(sum(hashtextextended(row(t.*)::text, 0)), 0)::text) || %L::jsonb from %s t$$,
    jsonb_build_object(
        'database', current_database(), 'namespace', nspname, 'name', relname,
        'columns', array(select attname from pg_attribute
            where attrelid = c.oid and attnum > 0 and not attisdropped order by attnum),
        'text_columns', array(select attname from pg_attribute join pg_type t on t.oid = atttypid
            where attrelid = c.oid and attnum > 0 and typcategory not in ('N', 'B', 'D', 'T') order by attnum),
        'key', array(select attname from pg_index join pg_attribute on attrelid = indrelid and attnum = any(indkey)
            where indrelid = c.oid and indisprimary order by attnum)),
    c.oid::regclass)
from pg_class c join pg_namespace n on n.oid = relnamespace
where relkind in ('r', 'p') and not relispartition and nspname !~ '^(pg_|information_schema$)' \gexec
SQL
    done <<<"$names"
}

rows() {
    read_only "$DATABASE" -v schema="$SCHEMA" -v table="$TABLE" -v FETCH_COUNT=1000 \
        -v limit="$LIMIT" -v offset="$OFFSET" -v width="$WIDTH" <<'SQL'
select format('select to_json(array[%s]::text[]) from %s t order by %s limit %s offset %s',
    (select string_agg(format('left(t.%I::text, %s)', attname, :width), ', ' order by attnum)
        from pg_attribute where attrelid = id and attnum > 0 and not attisdropped),
    id,
    (select coalesce(string_agg(format('t.%I', attname), ', ' order by attnum), 'ctid')
        from pg_index join pg_attribute on attrelid = indrelid and attnum = any(indkey)
        where indrelid = id and indisprimary),
    :limit, :offset)
from (select format('%I.%I', :'schema', :'table')::regclass id) named \gexec
SQL
}

# Every server has the database `postgres`. This prints its name if nothing has been made in it.
unused() {
    sql postgres -c 'select current_database() where not exists (select from pg_depend where objid >= 16384)
        and not exists (select from pg_namespace where oid >= 16384)' 2>/dev/null || true
}

databases() { sql template1 -c "select to_json(datname) from pg_database where $OWN and datname <> '$(unused)'"; }

dump() { admin "$DATABASE" pg_dump --no-owner --no-privileges --lock-wait-timeout=30s; }

# A copy is a template that nobody can connect to, with its database's name as its comment.
COPIES="(select oid, datname, shobj_description(oid, 'pg_database') original from pg_database
    where datname like 'hutch-saved-%') copies"

# Prints the SQL that copies databases. $1 is a table of their `source` and `target` names.
clone() {
    cat <<SQL
select format('create database %I template %I $(strategy)', target, source) from $1 \gexec
update pg_database new set datdba = old.datdba, datacl = old.datacl
from $1, pg_database old where new.datname = target and old.datname = source;
insert into pg_db_role_setting select new.oid, setrole, setconfig from $1, pg_database new, pg_database old,
    pg_db_role_setting where new.datname = target and old.datname = source and setdatabase = old.oid;
SQL
}

DISCONNECT="select pg_terminate_backend(pid) from pg_stat_activity where datname <> 'template1';"

save() {
    sql template1 >/dev/null <<SQL
select format('alter database %I is_template false', datname), format('drop database %I', datname) from $COPIES \gexec
create temp table pairs as select datname::text source, 'hutch-saved-' || oid target from pg_database where $OWN;
$DISCONNECT
$(clone pairs)
select format('alter database %I is_template true allow_connections false', target),
    format('comment on database %I is %L', target, source) from pairs \gexec
SQL
    unused >"$CURRENT/unused"
}

reset() {
    local kept
    kept=$(<"$CURRENT/unused")
    if [[ $kept ]]; then kept=$(unused); fi
    sql template1 >/dev/null <<SQL
select format('alter database %I allow_connections false', datname) from pg_database
where $OWN and datname <> '$kept' \gexec
$DISCONNECT
select format('drop database %I', datname) from pg_database where not datistemplate and datname <> '$kept' \gexec
select format('drop role %I', rolname) from pg_roles where oid > (select max(oid) from $COPIES) \gexec
$(clone "(select datname source, original target from $COPIES where original <> '$kept') pairs")
SQL
}
