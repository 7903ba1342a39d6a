#!/bin/bash
# Stands in for enroot, as its manual describes it. An image is a tar file, and the registry has one: image.tar.
set -eu
here=$(dirname "$0")
echo "$*" >> "$here/calls"
case $1 in
import) cp "$here/image.tar" "$3" ;;
create) mkdir "$here/$3" && tar -C "$here/$3" -xf "$4" ;;
remove) rm -r "${here:?}/$3" ;;
start)
    shift 2
    mounts=()
    while [[ $1 == --* ]]; do
        case $1 in
        --conf) source "$2" ;;
        --mount) mounts+=("${2//:/ }") ;;
        esac
        shift 2
    done
    root=$here/$1
    shift
    ENROOT_ROOTFS=$root environ
    printf '%s\n' "/proc /proc none rw" "/dev /dev none ro" "${mounts[@]}" | cat - "$root/etc/fstab" > "$here/fstab"
    exec unshare --mount bash -ec '
        while read -r source target _ options; do
            mkdir -p "$0$target" && mount --bind -o "${options##*,}" "$source" "$0$target"
        done < "$1"
        exec env -i PATH=/bin "$(command -v chroot)" "$0" /bin/sh /etc/rc "${@:2}"' "$root" "$here/fstab" "$@"
    ;;
esac
