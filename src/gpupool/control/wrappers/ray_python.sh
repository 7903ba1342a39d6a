# Arguments: a Python program, and its own. It runs on the interpreter of the `ray` on PATH.

gpupool_ray=$(command -v ray) || {
    printf 'gpupool: cannot start Ray: no `ray` on PATH (%s). %s\n' "$PATH" \
        'Install it in the image, or activate its environment in `setup`' >&2
    exit 127
}
read -r gpupool_line <"$gpupool_ray"
gpupool_line=${gpupool_line#??}
# A shim, or a script in a deep folder, names a shell there. Its Python is then beside it.
for gpupool_python in "${gpupool_line%% *}" "${gpupool_ray%/*}/python3" "$(command -v python3)"; do
    case ${gpupool_python##*/} in
    python*) [ -x "$gpupool_python" ] && exec "$gpupool_python" -I -c "$@" ;;
    esac
done
printf 'gpupool: cannot start Ray: the Python of %s was not found\n' "$gpupool_ray" >&2
exit 127
