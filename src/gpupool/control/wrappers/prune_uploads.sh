# Argument: the folders under $GPUPOOL_UPLOADS to keep. The others lose the files that are as they were unpacked.
# Those have the very time of their stamp, which was past when the archive was made. So nothing written since does,
# unless it took that time over, as gzip's output does. But then its status changed after the unpacking.
prune() {
    for stamp in .stamp-*; do
        old=${stamp#.stamp-}
        case " $1 " in *" $old "*) continue ;; esac
        [ -d "$old" ] && left=$(mktemp -d "$old.left-XXXXXX") || continue
        # Moved first, so that a version which comes back is unpacked anew.
        if mv "$stamp" "$left/.stamp" && mv "$old" "$left/" && mv ".unpacked-$old" "$left/.unpacked"; then
            find "$left/$old" ! -type d ! -newer "$left/.stamp" ! -cnewer "$left/.unpacked" -exec /bin/sh -c '
                for file do
                    if [ -h "$file" ] || [ ! "$file" -ot "$0" ]; then printf "%s\0" "$file"; fi
                done | xargs -0 rm -f
            ' "$left/.stamp" {} +
        fi
        rm -f "$left/.stamp" "$left/.unpacked"
        find "$left" -depth -type d -exec rmdir {} +
    done
}
(cd "$GPUPOOL_UPLOADS" && prune "$1") </dev/null >/dev/null 2>&1
shift
