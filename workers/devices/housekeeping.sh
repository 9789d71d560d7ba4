# rigci's chores on a device. This file is copied there once, and read in rigci's folder:
#
#   store/SHA256       a large file, kept for later jobs
#   altered/SHA256     a job has changed that file before, so it is no longer lent
#   apps/PACKAGE       a job has installed that app, so it is to be removed
#   probe              opened for writing by each check, which wears no flash
#   jobs/JOB/work      the job's own folder
#   jobs/JOB/tmp       its TMPDIR
#   jobs/JOB/own       its scripts, which hold secrets
#   jobs/JOB/loans     the store's files that were moved into its folder
#
# It must run in mksh with toybox (Android 8 and later), in busybox and in dash. Hence no awk,
# no hard links, which Android forbids, and no sums, since mksh counts in 32 bits.
# Starting a program is most of what a chore costs, so those around each job start few.
#
# A virtual device may be on macOS, with no /proc, sha256sum or `stat -c`. The worker ends its
# processes and locks its folder in any case, and a file without a stamp is known by its digest.

unbroken= watcher=
# If a job that has just ended beat from start to end, the worker sets these to its name and to the
# process id in its beats. The id in its folder is no proof, since a job's files can land there.

# --- Health. Answers are `name=value` lines.

health() {
    space
    readings "$1"
}

# inspect PLATFORM HOLDER KEPT: `sweep` and `health`. The sensors are read meanwhile.
inspect() {
    readings "$1" | {
        sweep "$@" </dev/null && space || exit
        while read -r line; do echo "$line"; done
    }
}

space() {
    echo "root=$PWD"
    df -Pk . 2>/dev/null
    true 2>/dev/null >>probe || echo "writable=no"
    set -- store/*
    [ ! -e "$1" ] || ls -lnt store
    return 0
}

# What only a restart can change is not read again after an unbroken job.
readings() {
    [ -n "$unbroken" ] || echo "machine=$(uname -m)"
    "sensors_$1" 2>/dev/null
    return 0
}

sensors_android() {
    [ -n "$unbroken" ] || echo "soc=$(getprop ro.soc.model)"
    echo "booted=$(getprop sys.boot_completed)"
    dumpsys battery
}

sensors_linux() {
    read -r value </sys/devices/soc0/machine && echo "soc=$value"
    for supply in /sys/class/power_supply/*; do
        read -r value <"$supply/type" && [ "$value" = Battery ] || continue
        read -r value <"$supply/capacity" && echo "capacity=$value"
    done
    for zone in /sys/class/thermal/thermal_zone*/temp; do
        read -r value <"$zone" && echo "thermal=$value"
    done
}

sensors_virtual() { :; }

log_android() { logcat -d -v threadtime -t 5000; }
log_linux() { dmesg | tail -n 2000; }
log_virtual() { :; }

# crashes JOB: the process id of its latest command, and the crashes since that began.
crashes() {
    set -- "jobs/$1/own/pid"
    cat "$1" && logcat -d -b crash -v threadtime -T "$(stat -c %Y "$1").000"
    return 0
}

# --- Processes. All that rigci starts carry RIGCI_MARK, which begins with the job's name.

# suspect JOB WATCHER: sets $environs and $links to the files in /proc of the processes that may be
# an unbroken job's. Ids can wrap around and clocks can be set, so one is taken to be older than the
# job only if both say so. Its folder has the date of the first look at it, which is never too early.
suspect() {
    [ $$ -gt "$2" ] && [ ! /proc/$$ -ot "jobs/$1/born" ] || return 0
    environs=/proc/$$/environ links=/proc/$$/cwd
    for entry in /proc/[0-9]*; do
        if [ "$entry" -ot "jobs/$1/born" ]; then
            [ "${entry#/proc/}" -gt "$2" ] && [ "${entry#/proc/}" -lt $$ ] || continue
        fi
        environs="$environs $entry/environ" links="$links $entry/cwd $entry/exe"
    done
}

suspect_all() {
    environs='/proc/[0-9]*/environ' links='/proc/[0-9]*/cwd /proc/[0-9]*/exe'
}
suspect_all

# kill_marked PREFIX. A group is killed too, for the children that cleared their environment.
kill_marked() {
    for round in 1 2 3 4 5; do
        # Not with -F, under which busybox stops at the first NUL.
        marked=$(exec grep -l "RIGCI_MARK=$1" $environs 2>/dev/null)
        suspect_all
        [ -n "$marked" ] || return 0
        for entry in $marked; do
            entry=${entry#/proc/}
            kill -9 "-${entry%/*}" "${entry%/*}" 2>/dev/null
        done
    done
    return 0
}

# Sets $born to the start time of process $1.
read_stat() {
    read -r fields <"/proc/$1/stat" || return
    set -- ${fields##*) }
    born=${20}
}

# kill_strays JOB FOLDER: what a harness on the host started by itself, known by being younger
# than the job and by running in or from FOLDER. It needs a subshell.
kill_strays() {
    read -r since <"jobs/$1/born" || return 0
    listing=$(exec ls -ldn $links)
    set -f
    IFS='
'
    for line in $listing; do
        unset IFS
        case ${line#* -> } in
        "$PWD") continue ;;
        "$2" | "$2"/* | "$2 (deleted)") ;;
        *) continue ;;
        esac
        pid=${line%% -> *}
        pid=${pid##* /proc/}
        read_stat "${pid%/*}" || continue
        # Compared as text, which unlike a number cannot overflow.
        if [ ${#born} -gt ${#since} ] || { [ ${#born} = ${#since} ] && [ ! "$born" \< "$since" ]; }
        then kill -9 "${pid%/*}"
        fi
    done
}

# --- A job's life.

# is_watched JOB: whether it still beats. Sets $pid and $holder.
is_watched() {
    read -r pid holder 2>/dev/null <"jobs/$1/owner" &&
        grep -q "RIGCI_MARK=$1.watch" "/proc/$pid/environ" 2>/dev/null
}

# watch JOB HOLDER: makes the job's folders, then beats until its connection or its folder is gone.
# It is started again after a restart that the job asked for.
watch() {
    job="$PWD/jobs/$1"
    # The folders that are made on the way have the umask's mode.
    umask 022
    mkdir -p -m 700 "$job/work/../tmp/../own" "$job/loans" || return
    echo "$$ $2" >"$job/owner"
    # Two holders may both have found it free. Each looks only once it can itself be seen.
    for other in jobs/*; do
        if [ "$other" != "jobs/$1" ] && is_watched "${other#jobs/}"; then
            echo "it is running a job for the host $holder"
            return
        fi
    done
    read_stat $$ 2>/dev/null && echo "$born" >"$job/born"
    trap 'echo "beat $$"' USR1
    while [ -d "$job/own" ] && echo "beat $$"; do
        sleep 1 >/dev/null 2>&1 &
        wait
    done
    echo "its folder was removed"
}

# take FOLDER DIVIDER NAME...: prints and removes the files that exist.
take() {
    folder=$1 divider=$2
    shift 2
    for name; do
        [ -f "$folder/$name" ] || continue
        printf %s "$divider$name$divider"
        cat "$folder/$name" 2>/dev/null
        rm -f "$folder/$name"
    done
    return 0
}

# sweep PLATFORM HOLDER KEPT [apps]: ends and removes every job, but for one that another holder is
# running. Those that KEPT names only end, and lose their scripts. With `apps`, the apps stay.
sweep() {
    shared=
    for job in jobs/*; do
        [ -d "$job" ] || continue
        name=${job#jobs/}
        if [ "$name" = "$unbroken" ] && [ "$watcher" -gt 1 ]; then
            kill -9 "-$watcher" "$watcher" 2>/dev/null
            suspect "$name" "$watcher"
        elif is_watched "$name"; then
            if [ "$holder" != "$2" ]; then
                echo "holder=$holder"
                shared=yes
                continue
            fi
            kill -9 "-$pid" "$pid" 2>/dev/null
        fi
        reach="$PWD/$job"
        [ "$1" = android ] && reach=${PWD%/*}
        kill_strays "$name" "$reach" 2>/dev/null &
        kill_marked "$name."
        wait
        case " $3 " in *" $name "*)
            rm -rf "$job"/own/* "$job/born" || return
            continue
        esac
        for loan in "$job"/loans/*; do
            [ -f "$loan" ] && take_back mv "$loan"
        done
        rm -rf "$job" 2>/dev/null || { chmod -R u+rwx "$job"; rm -rf "$job"; } || return
    done
    [ -n "$shared$4" ] || remove_apps
}

# --- Apps.

# has_app PACKAGE. Status 2 if the phone cannot tell.
has_app() {
    case " $(echo $(pm list packages 2>&1)) " in
    *" package:$1 "*) return 0 ;;
    *" package:android "*) return 1 ;;
    esac
    echo "its package manager does not answer"
    return 2
}

# install_app PACKAGE FOLDER OPTION...: the APKs in FOLDER, which are a base and its splits.
install_app() {
    package=$1 folder=$2
    shift 2
    mkdir -p apps || return
    # A new app is noted first, since the worker may die. One that was there becomes the job's only
    # once it is replaced, which takes its signing key.
    has_app "$package"
    case $? in
    1) : >"apps/$package" ;;
    2) return 2 ;;
    esac
    succeeds pm install-create -r -t -d "$@" || return
    session=${said##*\[}
    session=${session%%\]*}
    for apk in "$folder"/*; do
        size=$(stat -c %s "$apk")
        succeeds pm install-write -S "$size" "$session" "${apk##*/}" "$apk" && continue
        pm install-abandon "$session" >/dev/null 2>&1
        return 1
    done
    succeeds pm install-commit "$session" || return
    [ -e "apps/$package" ] || { : >"apps/$package" && succeeds pm clear "$package"; }
}

# Sets $said. Not every pm's status tells.
succeeds() {
    said=$("$@" 2>&1)
    case $said in *Success*) return 0 ;; esac
    echo "$said"
    return 1
}

remove_apps() {
    for note in apps/*; do
        [ -f "$note" ] && [ "$(getprop sys.boot_completed)" = 1 ] || continue
        if ! succeeds pm uninstall "${note#apps/}" >/dev/null; then
            has_app "${note#apps/}"
            [ $? = 1 ] || { echo "the app ${note#apps/} cannot be removed: $said" && return 1; }
        fi
        rm -f "$note"
    done
}

# --- The store.

digest() {
    if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi <"$1"
}

stamp() { stat -c '%i %s %y %z' "$1" 2>/dev/null; }

# admit FILE SHA256: into the store, if it arrived whole. Status 3 if it did not.
admit() {
    case $(digest "$1") in
    "$2"*) chmod 400 "$1" && mv -f "$1" "store/$2" ;;
    *) rm -f "$1" && return 3 ;;
    esac
}

# unpack ARCHIVE SHA256 FOLDER. Status 3 as for admit. Without -o, the tar of Android 8 to 10
# calls chown, which only root may.
unpack() {
    case $(digest "$1") in
    "$2"*) mkdir -p "$3" && (umask 0 && cd "$3" && tar -xof -) <"$1" && rm -f "$1" ;;
    *) rm -f "$1" && return 3 ;;
    esac
}

# copy SHA256 MODE TARGET
copy() {
    touch "store/$1" && rm -f "$3" && cp "store/$1" "$3" && chmod "$2" "$3"
}

# lend SHA256 MODE TARGET JOB: a move costs neither time nor space. The old date makes any
# write show in the stamp, however coarse the clock.
lend() {
    if [ -e "altered/$1" ]; then
        copy "$@"
        return
    fi
    rm -f "$3" && mv "store/$1" "$3" && chmod "$2" "$3" && touch -t 200001010000 "$3" &&
        { echo "$(stamp "$3")" && printf %s "$3"; } >"jobs/$4/loans/$1"
}

# take_back mv|cp LOAN: returns a lent file to the store if it is as it was.
take_back() {
    sha=${2##*/}
    { read -r before && path=$(cat); } <"$2"
    rm -f "$2"
    if [ -f "$path" ] && [ ! -L "$path" ] && intact "$path" "$before" "$sha"; then
        "$1" "$path" store/.part && chmod 400 store/.part && touch store/.part &&
            mv -f store/.part "store/$sha"
        rm -f store/.part
    else
        : >"altered/$sha"
    fi
    return 0
}

# intact FILE STAMP SHA256
intact() {
    [ -n "$2" ] && [ "$(stamp "$1")" = "$2" ] && return
    case $(digest "$1") in "$3"*) return 0 ;; esac
    return 1
}

# restock JOB SHA256: for a job that deploys a file again while it has it on loan.
restock() {
    [ ! -f "jobs/$1/loans/$2" ] || take_back cp "jobs/$1/loans/$2"
}
