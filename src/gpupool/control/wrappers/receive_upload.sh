# Argument: the upload's folder under $GPUPOOL_UPLOADS. It asks for the archive, unless that folder is there.
cd "$GPUPOOL_UPLOADS" || exit
[ -d "$1" ] && exit
draft=$(mktemp -d .draft-XXXXXX) || exit
trap 'rm -rf "$draft"' EXIT
trap 'exit 1' HUP TERM PIPE
mkdir "$draft/$1" || exit
echo send
tar -xzf - -C "$draft/$1" || exit
# The archive's last entry, since tar may take one that is cut between two files for whole.
# It has the time of all the others, and is kept as their stamp.
mv "$draft/$1/.gpupool-whole" ".stamp-$1" || exit
[ -d "$1" ] || : >".unpacked-$1"
# Another node may have been quicker.
mv "$draft/$1" . 2>/dev/null || [ -d "$1" ]
