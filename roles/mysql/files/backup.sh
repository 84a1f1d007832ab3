#!/usr/bin/env bash
# Dumps the databases of $SERVER as $BACKUP, then keeps the newest $RETENTION dumps.
set -euo pipefail
login=(--no-defaults --host="$SERVER" --user=operator)
cd /backups
rm -f partial

names=$(mysql "${login[@]}" --skip-column-names --raw -e "
    SELECT schema_name FROM information_schema.schemata
    WHERE schema_name NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')")
mapfile -t databases <<<"$names"

mysqldump "${login[@]}" --single-transaction --set-gtid-purged=OFF --routines --events \
    --hex-blob --max-allowed-packet=1G --add-drop-database --databases -- "${databases[@]}" |
    gzip >partial
sync partial
mv partial "$BACKUP.sql.gz"
sync .

# The names hold the time, so they sort by age.
printf '%s\n' *.sql.gz | sort -r | tail -n +$((RETENTION + 1)) | xargs rm -f --
ls -l -- *.sql.gz
