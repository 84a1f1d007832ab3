#!/bin/sh
# Grafana reads the password of admin only when it makes its database, so set it again.
if [ -f /var/lib/grafana/grafana.db ]; then
    printf '%s\n' "$GF_SECURITY_ADMIN_PASSWORD" |
        grafana cli --homepath "$GF_PATHS_HOME" --config "$GF_PATHS_CONFIG" \
            admin reset-admin-password --password-from-stdin
fi
exec /run.sh
