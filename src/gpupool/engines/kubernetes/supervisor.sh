# The first process of each of the pool's containers. It needs only a POSIX shell, `sleep` and `date`.
# Arguments: GRACE_S TIME_LIMIT_S DRAIN_S GANG_SIZE WORKDIR COMMAND...; the second, third and fifth can be empty.
exec 2>&1 </dev/null
gp_grace=$1 gp_limit=$2 gp_drain=$3 gp_size=$4 gp_workdir=$5
shift 5
gp_stop= gp_child= gp_status=
trap 'gp_stop=${gp_stop:-signalled}' TERM
trap 'gp_stop=${gp_stop:-timed_out}' ALRM

# The kubelet puts this file into the pod's status.
note() { [ -w /dev/termination-log ] && printf '%s\n' "$*" >>/dev/termination-log; }
stamp() { note "$1 $(date +%s%3N 2>/dev/null)"; }
refuse() {
    printf 'gpupool: %s\n' "$2"
    note "problem $2"
    exit "$1"
}
gp_step=0.1 gp_steps_in_s=10
sleep 0.001 2>/dev/null || gp_step=1 gp_steps_in_s=1
# while_for SECONDS CONDITION
while_for() {
    gp_left=$(($1 * gp_steps_in_s))
    while [ $gp_left -gt 0 ] && "$2"; do
        sleep $gp_step
        gp_left=$((gp_left - 1))
    done 2>/dev/null
}
is_alive() { [ -n "$gp_child" ] && kill -0 "$gp_child" 2>/dev/null; }
# Says whether the container has other processes, and sends each of them one SIGTERM: first the command's
# process group, and any other once it is an orphan. Until then it is its parent's, as torchrun's workers are.
gp_told=' ' gp_group=$$
dismiss() {
    # A pod's containers can share their processes, but never their mounts.
    gp_members=' '
    for gp_one in /proc/[0-9]*; do
        [ "$gp_one" != /proc/$$ ] && [ "$gp_one/ns/mnt" -ef /proc/$$/ns/mnt ] && gp_members="$gp_members${gp_one#/proc/} "
    done
    for gp_one in $gp_members; do
        case $gp_told in *" $gp_one "*) continue ;; esac
        read -r gp_stat <"/proc/$gp_one/stat" || continue
        set -- ${gp_stat##*") "}
        if [ "$3" != "$gp_group" ]; then
            case $gp_members in *" $2 "*) continue ;; esac
            if [ "$2" != $$ ] && [ "$5" != 0 ] && [ $((${31} >> 19 & 1)) = 1 ]; then
                dismiss_shell "$gp_one" "$3" "$6"
                continue
            fi
            kill -TERM "$gp_one"
        fi
        gp_told="$gp_told$gp_one "
    done
    # All at once, or a shell could see its child die, and finish, before its own signal comes.
    [ -z "$gp_group" ] || kill -TERM 0
    gp_group=
    [ "$gp_members" != ' ' ] || is_alive
}
# PID GROUP FOREGROUND, of a visitor's shell, which is known by its terminal and by ignoring SIGTSTP.
# What it has in the foreground gets the grace, and it is hung up on at its prompt.
dismiss_shell() {
    if [ "$2" = "$3" ]; then
        kill -HUP "$1"
    elif [ "$3" -gt 0 ]; then
        case $gp_told in *" shell-$1 "*) return ;; esac
        kill -TERM "-$3"
        gp_told="${gp_told}shell-$1 "
    fi
}
has_callers() {
    is_alive || return
    for gp_table in /proc/net/tcp /proc/net/tcp6; do
        while read -r _ gp_local _ gp_state _; do
            [ "${gp_local##*:} $gp_state" = "$gp_port 01" ] && return
        done <$gp_table
    done 2>/dev/null
    return 1
}

[ -z "$gp_workdir" ] || cd "$gp_workdir" 2>/dev/null || refuse 126 "cannot enter the working folder $gp_workdir"
case $1 in
*/*)
    [ -e "$1" ] || refuse 127 "cannot run $1: the image has no such file"
    [ -f "$1" ] && [ -x "$1" ] || refuse 126 "cannot run $1: Permission denied"
    ;;
*) command -v "$1" >/dev/null || refuse 127 "cannot run $1: the image has no such program on its PATH" ;;
esac

if [ -e /gpupool/orders/stop ]; then
    { until [ -s /gpupool/orders/stop ]; do sleep 1; done; kill -TERM $$; } 2>/dev/null &
fi
while [ "$gp_size" -gt 1 ] && [ -z "$gp_stop" ]; do
    gp_master=
    read -r gp_master </gpupool/orders/master
    [ -n "$gp_master" ] && export MASTER_ADDR="$gp_master" PET_MASTER_ADDR="$gp_master" && break
    sleep $gp_step
done 2>/dev/null

if [ -z "$gp_stop" ]; then
    stamp started
    # A shell has what it starts in the background ignore these. GNU's env can undo that.
    case $1 in *=* | -*) ;; *)
        env --default-signal=INT,QUIT true 2>/dev/null && set -- env --default-signal=INT,QUIT "$@" ;;
    esac
    "$@" &
    gp_child=$!
    if [ -n "$gp_limit" ]; then
        { sleep "$gp_limit" && kill -ALRM $$; } 2>/dev/null &
    fi
    [ -n "$gp_stop" ] || wait $gp_child 2>/dev/null
    gp_status=$?
fi

if [ -n "$gp_stop" ]; then
    stamp "$gp_stop"
    if [ -n "$gp_drain" ]; then
        # Gateways hear of the stop within a moment, and hang up after their last request.
        gp_port=$(printf %04X "$PORT")
        while_for $((gp_drain < 2 ? gp_drain : 2)) is_alive
        while_for $((gp_drain - 2)) has_callers
    fi
    dismiss 2>/dev/null
    while_for "$gp_grace" dismiss
    is_alive && kill -KILL "$gp_child"
    gp_status=143
    [ -z "$gp_child" ] || { wait $gp_child 2>/dev/null; gp_status=$?; }
    stamp exited
else
    stamp exited
    case $gp_drain:$gp_status in ?*:12[67]) note "problem it could not start, with status $gp_status. Its log says why" ;; esac
    gp_child=
    while_for 2 dismiss
fi
[ -e "$GPUPOOL_CHECKPOINT_DIR/.saved" ] && note "checkpoint $(date -r "$GPUPOOL_CHECKPOINT_DIR/.saved" +%s%3N)"
stamp ended
exit "$gp_status"
