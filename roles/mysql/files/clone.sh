#!/usr/bin/env bash
# Overwrites the server at $SERVER with a copy of $DONOR.
set -euo pipefail
sql() { mysql --no-defaults --host="$SERVER" --user=operator --skip-column-names; }

if [[ $(sql <<<'SELECT @@server_uuid') != "$SERVER_UUID" ]]; then
    echo "$SERVER is now another server's address" >&2
    exit 1
fi

# read_only stays on. Error 3707 is success: the server has shut down for the kubelet to restart.
answer=$(
    sql 2>&1 <<SQL
SET GLOBAL super_read_only = OFF;
SET GLOBAL clone_valid_donor_list = '$DONOR:3306';
CLONE INSTANCE FROM operator@'$DONOR':3306 IDENTIFIED BY '$MYSQL_PWD' REQUIRE SSL;
SQL
) || [[ $answer == *'ERROR 3707'* ]] || {
    echo "$answer" >&2
    exit 1
}
