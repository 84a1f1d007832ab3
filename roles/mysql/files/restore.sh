#!/usr/bin/env bash
# Loads the dump $BACKUP, or else the newest, into $SERVER. Each database is dropped first, so a
# restore that was cut short can start again.
set -euo pipefail
cd /backups
dumps=(*.sql.gz)
dump=${BACKUP:+$BACKUP.sql.gz}
dump=${dump:-${dumps[-1]}}
echo "Restoring $dump. The volume holds: ${dumps[*]}"
gzip --test -- "$dump"
gzip --decompress --stdout -- "$dump" |
    mysql --no-defaults --host="$SERVER" --user=operator --binary-mode --max-allowed-packet=1G
