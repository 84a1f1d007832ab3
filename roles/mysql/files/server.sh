#!/usr/bin/env bash
# Runs one server, in place of the image's own entry point.
set -euo pipefail
config=--defaults-file=/etc/mysql/cluster/my.cnf
cd /var/lib/mysql

if [[ ! -d data ]]; then
    rm -rf new
    # A replica skips the events that carry its own ID, so an empty volume must not reuse one.
    echo $(((RANDOM << 15 | RANDOM) + 1)) >server-id
    mysqld --no-defaults --initialize-insecure --datadir="$PWD/new"
    sync server-id
    mv new data
fi

# The server runs this before it accepts connections. CONNECTION_ADMIN lets replicas go on
# reading while offline_mode shuts the clients out.
rm -f /run/mysqld/*
(umask 077 && cat >/run/mysqld/accounts.sql) <<SQL
SET sql_log_bin = OFF;
DROP USER IF EXISTS root@localhost;
CREATE USER IF NOT EXISTS operator, replication;
ALTER USER operator IDENTIFIED BY '$OPERATOR_PASSWORD';
ALTER USER replication IDENTIFIED BY '$REPLICATION_PASSWORD';
GRANT ALL ON *.* TO operator WITH GRANT OPTION;
GRANT REPLICATION SLAVE, CONNECTION_ADMIN ON *.* TO replication;
SQL

mysqld "$config" --init-file=/run/mysqld/accounts.sql --server-id="$(<server-id)" \
    --innodb-buffer-pool-size=$((MEMORY_BYTES > 0 ? MEMORY_BYTES / 2 : 128 << 20)) &
server=$!

# At shutdown, MySQL reports success for commits that still wait for a replica. So cut the
# clients off first, or else crash.
stop() {
    if [[ ! -S /run/mysqld/mysqld.sock ]]; then
        kill -TERM $server
    elif ! MYSQL_PWD=$OPERATOR_PASSWORD mysql "$config" -e 'SET GLOBAL offline_mode = ON; SHUTDOWN'; then
        kill -KILL $server
    fi
    wait $server
    exit
}
trap stop TERM
wait $server
