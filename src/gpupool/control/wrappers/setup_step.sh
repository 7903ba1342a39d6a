# Arguments: the setup's text, and the command's words.
# The setup runs in this very shell, which then becomes the command. So all that it changes holds.

gpupool_fail() {
    printf 'gpupool: %s\n' "$2" >&2
    exit "$1"
}

# In the runner's words, which a failed `exec` would not use.
gpupool_check_program() {
    case $1 in
    */*)
        [ -e "$1" ] || gpupool_fail 127 "cannot run $1: No such file or directory"
        [ -f "$1" ] && [ -x "$1" ] && return
        ;;
    *)
        gpupool_rest=$PATH: gpupool_seen=
        while [ -n "$gpupool_rest" ]; do
            gpupool_file=${gpupool_rest%%:*} gpupool_rest=${gpupool_rest#*:}
            gpupool_file=${gpupool_file:-.}/$1
            [ -f "$gpupool_file" ] && [ -x "$gpupool_file" ] && return
            [ -e "$gpupool_file" ] && gpupool_seen=yes
        done
        [ -n "$gpupool_seen" ] || gpupool_fail 127 "cannot run $1: no such program on PATH ($PATH)"
        ;;
    esac
    gpupool_fail 126 "cannot run $1: Permission denied"
}

gpupool_go_on() {
    { set +aeux; } 2>/dev/null
    trap - EXIT TERM
    [ "$1" = 0 ] || gpupool_fail "$1" "the setup failed with status $1"
    eval "set -- $gpupool_words"
    gpupool_check_program "$1"
    exec "$@"
}

# The setup gets no arguments, since a file that it sources would take them for its own.
gpupool_setup=$1 gpupool_words= gpupool_count=0
shift
for gpupool_word; do
    gpupool_count=$((gpupool_count + 1))
    eval "gpupool_word_$gpupool_count=\$gpupool_word"
    gpupool_words="$gpupool_words \"\$gpupool_word_$gpupool_count\""
done
set --

trap 'gpupool_go_on "$?"' EXIT
# Bash runs that trap also when a signal ends it, and would start the command after a stop.
[ -z "$BASH_VERSION" ] || trap 'trap - EXIT; exit 143' TERM
eval "$gpupool_setup"
gpupool_go_on "$?"
