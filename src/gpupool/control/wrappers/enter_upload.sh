# Arguments: an upload's folder under $GPUPOOL_UPLOADS, the run's id, and the command's words. It may be yet to arrive.
fail() {
    printf 'gpupool: cannot unpack its upload: %s\n' "$1" >&2
    exit 126
}
folder=$GPUPOOL_UPLOADS/$1 failure=$GPUPOOL_UPLOADS/.failed-$2-$GPUPOOL_NODE_RANK looks=0
shift 2
if [ ! -d "$folder" ]; then
    for program in tar gzip; do
        command -v $program >/dev/null || fail "there is no $program on PATH ($PATH)"
    done
    [ -w "$GPUPOOL_UPLOADS" ] || fail "$GPUPOOL_UPLOADS cannot be written"
fi
until [ -d "$folder" ]; do
    [ -s "$failure" ] && fail "$(cat "$failure"; rm -f "$failure")"
    looks=$((looks + 1))
    [ $looks = 100 ] && echo "gpupool: waiting for the control plane to deliver its upload" >&2
    { [ $looks -lt 100 ] && sleep 0.1 2>/dev/null; } || sleep 1
    # NFS remembers for a minute that a name was missing, unless its folder is read.
    ls "$GPUPOOL_UPLOADS" >/dev/null 2>&1
done
cd "$folder" || exit 126
