# Arguments: a command's words. With none, the user's shell.
if [ $# = 0 ]; then
    case $SHELL in */nologin | */false) SHELL= ;; esac
    for shell in "$SHELL" bash sh; do
        command -v "$shell" >/dev/null && exec "$shell"
    done
fi
command -v "$1" >/dev/null || [ -e "$1" ] || {
    printf 'gpupool: cannot run %s: no such program on PATH (%s)\n' "$1" "$PATH" >&2
    exit 127
}
exec "$@"
