#!/bin/sh
# create-venv.sh PYTHON FOLDER: a virtual environment with pip, also where Debian ships Python without it.
set -eu
python=$1
folder=$2

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "gpupool needs Python 3.11 or newer. Name one with: make PYTHON=python3.12" >&2
    exit 1
fi

if ! "$python" -c 'import ensurepip' 2>/dev/null; then
    as_root=""
    [ "$(id -u)" = 0 ] || as_root=sudo
    echo "This Python cannot create virtual environments; installing Debian's python3-venv." >&2
    if ! { $as_root apt-get update -qq && $as_root apt-get install -y -qq python3-venv; }; then
        echo "Could not install it. Ask an administrator for: apt-get install python3-venv" >&2
        exit 1
    fi
fi

"$python" -m venv "$folder"
