# Sourced by both stages: sets $python to the image's Python, and points pip at the build's secrets.
# On RPM bases `python3` is often too old, with a newer one beside it under its version.

export PIP_CONFIG_FILE=/run/secrets/pip-conf PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1

supported='import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))'
for python in python3 python3.13 python3.12 python3.11 python none; do
    if "$python" -c "$supported" 2>/dev/null; then
        break
    fi
done
if [ "$python" = none ]; then
    echo "The image has no Python 3.11, 3.12 or 3.13 on its PATH, and ansible-core 2.18 needs one." >&2
    exit 1
fi
# A virtual environment made through a symbolic link may not find the standard library.
python=$("$python" -c 'import os, sys; print(os.path.realpath(sys.executable))')
