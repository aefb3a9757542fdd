# shellcheck shell=bash
# One run of each contender, which adds its figures to the samples. OUT is the folder, and `round` the round.

. c-tests/libdat2/exports.sh

: "${IA:=ofa-v2-shm}" "${CPUS:=0,1}" "${round:=1}" "${MPI_SIZES:=8 256 4096 65536 1048576 4194304}"
UCM_IA=bench-ucm
SAMPLES=$OUT/samples.csv
PEER_PORT=47592
# A socket's path must be short.
DAEMON_FOLDER=$(mktemp -d)
trap 'rm -r "$DAEMON_FOLDER"' EXIT
echo round,work,amount,contender,figure,value >"$SAMPLES"

cat "${DAT_OVERRIDE:-build/dat.conf}" >"$OUT/dat.conf"
export DAT_OVERRIDE=$OUT/dat.conf

# add_ia NAME INSTANCE_DATA
add_ia() {
    printf '\n%s u2.0 nonthreadsafe default "%s" dapl.2.0 "%s" ""\n' "$1" "$PWD/build/lib/libdaplomcm.so.2" "$2" \
        >>"$DAT_OVERRIDE"
}
# For the receivers of fan-out.
for nth in 2 3; do add_ia "$IA-$nth" 'shm 1'; done
add_ia "$UCM_IA" 'shm 1 cm=ucm'
for device in shm rxe0; do add_ia "bench-mfo-$device" "$device 1 role=mfo proxy=$DAEMON_FOLDER/mpxyd.sock"; done

# record WORK AMOUNT CONTENDER: takes lines of "FIGURE VALUE". A run that gave none has failed.
record() {
    awk -v OFS=, -v key="$round,$1,$2,$3" '{ print key, $1, $2 } END { exit NR == 0 }' >>"$SAMPLES" ||
        { echo "no figure for: $*" >&2 && false; }
}

# in_turn COMMAND...: each is a string of words. Who goes first changes with the round.
in_turn() {
    local commands=("$@") place words
    for place in "${!commands[@]}"; do
        read -ra words <<<"${commands[(place + round) % $#]}"
        at_one_distance "${words[@]}"
    done
}

# CACHE_LINE_US=LEAST-MOST is for a host that moves its cores.
is_at_distance() {
    timeout 60 build/tests/floor cache_line_latency |
        awk -v least="${CACHE_LINE_US%-*}" -v most="${CACHE_LINE_US#*-}" '{ exit $2 < least || $2 > most }'
}

# at_one_distance COMMAND...: keeps only a run that begins and ends at that distance.
at_one_distance() {
    [[ -v CACHE_LINE_US ]] || { "$@"; return; }
    local kept until=$((SECONDS + 600))
    kept=$(stat -c %s "$SAMPLES")
    while ((SECONDS < until)); do
        is_at_distance || continue
        "$@"
        ! is_at_distance || return 0
        truncate -s "$kept" "$SAMPLES"
    done
    echo "for ten minutes, a cache line has not taken $CACHE_LINE_US us" >&2 && false
}

# dat_perf WORK AMOUNT [OPTION...]
dat_perf() {
    timeout 120 build/tests/dat-perf ${CPUS:+-c "$CPUS"} -t "${LOOP_SECONDS:-0.15}" "${@:3}" "$IA" "$1" "$2"
}

ours() {
    dat_perf "$@" | record "$@" ours
}

# with_habit NAME WORK [OPTION...]: sends of 8 bytes.
with_habit() {
    dat_perf "$2" 8 "${@:3}" | record habit 8 "$1"
}

on_one_core() {
    CPUS=${CPUS%,*},${CPUS%,*} "$@"
}

# floor FIGURE...
floor() {
    timeout 60 build/tests/floor "$@" |
        awk '$3 == "MB/s" { $2 /= 1000 } { print $1, $2 }' | record floor 0 machine
}

# About as many turns as fill our own timed loop.
turns_for() {
    echo $((600000000 / ($1 + 2500)))
}

# client_of_server COMMAND...: runs it as the server, and as a client whose arguments follow "--".
client_of_server() {
    local server=()
    while [[ $1 != -- ]]; do server+=("$1") && shift; done
    timeout 120 taskset -c "${CPUS#*,}" "${server[@]}" >/dev/null &
    until ss -Hltn "sport = $PEER_PORT" | grep -q .; do kill -0 $! && sleep 0.01; done
    timeout 120 ${FAR_HOST:+nsenter "--net=$FAR_HOST"} taskset -c "${CPUS%,*}" "${@:2}"
    wait $!
}

# ucx WORK SIZE TEST
ucx() {
    local turns transports=posix,sysv,cma,self
    turns=$(turns_for "$2")
    [[ ! -v FAR_HOST ]] || transports=tcp
    UCX_TLS=$transports UCX_LOG_LEVEL=error client_of_server ucx_perftest -p $PEER_PORT -- \
        ucx_perftest "${NEAR_ADDRESS:-127.0.0.1}" -p $PEER_PORT -t "$3" -s "$2" -n "$turns" -w $((turns / 8)) -R 99 -f -v |
        awk -F, -v test="$3" -v size="$2" '
            !($1 > 0 && $1 ~ /^ *[0-9]+$/) { next }
            test == "tag_lat" { print "us", $4; print "p99-us", $2 }
            test == "tag_bw" { print "M/s", $8 / 1e6; print "GB/s", $8 * size / 1e9 }' | record "$1" "$2" ucx
}

# libfabric WORK SIZE
libfabric() {
    local pingpong=(fi_pingpong -p shm -e rdm -S "$2" -I "$(turns_for "$2")")
    client_of_server "${pingpong[@]}" -B $PEER_PORT -- "${pingpong[@]}" -P $PEER_PORT 127.0.0.1 |
        awk '$1 ~ /^[0-9]/ { print "us", $7 }' | record "$@" libfabric
}

# intel_mpi CONTENDER FABRIC
intel_mpi() {
    local size rank
    for size in $MPI_SIZES; do
        echo "$size" >"$OUT/lengths"
        rank=(IMB-MPI1 PingPong -msglen "$OUT/lengths" -iter "$(turns_for "$size"),1000")
        I_MPI_FABRICS=$2 I_MPI_DAPL_PROVIDER=$IA I_MPI_PIN=0 c-tests/rig/intel-mpi \
            -n 1 taskset -c "${CPUS%,*}" "${rank[@]}" : -n 1 taskset -c "${CPUS#*,}" "${rank[@]}" |
            awk -v size="$size" '$1 == size { print "us", size / $4 }' | record mpi-pingpong "$size" "$1"
    done
}

# intel_mpi_together CONTENDER FABRIC RANKS: MPI's own exchanges of 8 bytes, on the two cores.
intel_mpi_together() {
    echo 8 >"$OUT/lengths"
    I_MPI_FABRICS=$2 I_MPI_DAPL_PROVIDER=$IA I_MPI_PIN_PROCESSOR_LIST=$CPUS taskset -c "$CPUS" c-tests/rig/intel-mpi \
        -n "$3" IMB-MPI1 -npmin "$3" Sendrecv Alltoall Allreduce -msglen "$OUT/lengths" -iter 20000 -time 0.2 |
        awk '$2 == "Benchmarking" { work = $3 } $1 == 8 { print work, $5 }' | record mpi-together "$3" "$1"
}

# collectives RANKS: ours and Intel MPI's, in one job on the two cores.
collectives() {
    I_MPI_FABRICS=shm I_MPI_PIN_PROCESSOR_LIST=$CPUS taskset -c "$CPUS" c-tests/rig/intel-mpi -n "$1" \
        build/tests/mpi_collective-times "$IA" "${LOOP_SECONDS:-0.15}" |
        while read -r work bytes contender time; do record "$work-$1-ranks" "$bytes" "$contender" <<<"us $time"; done
}

# The most that one rank sends, counted in memory.
barrier_messages() {
    cargo test -q --locked --profile quick -p daplomcm-collective --test memory logarithmic -- --nocapture |
        grep '^barrier-messages' | while read -r work ranks count; do record "$work" "$ranks" ours <<<"messages $count"; done
}

# empty_dequeue PEERS: the instructions of libdat2 and the provider.
empty_dequeue() {
    local calls
    calls=$(timeout 300 valgrind -q --tool=callgrind --toggle-collect=dat_evd_dequeue \
        --callgrind-out-file="$OUT/callgrind.%p" build/tests/dat-perf "$IA" empty-dequeue "$1" | cut -d ' ' -f 2)
    awk -v calls="$calls" '/^totals:/ { sum += $2 } END { print "instructions", sum / calls }' "$OUT"/callgrind.* |
        record empty-dequeue "$1" ours
    rm "$OUT"/callgrind.*
}

# libdat2_calls CONTENDER LIBRARY_PATH: the instructions of each call, with a provider that does nothing.
libdat2_calls() {
    local exports dump
    mapfile -t exports < <(forwarded_exports)
    echo "stub u2.0 nonthreadsafe default \"$PWD/build/tests/libdat2/stub.so\" dapl.2.0 - -" >"$OUT/stub.conf"
    DAT_OVERRIDE=$OUT/stub.conf LD_LIBRARY_PATH=$2 timeout 300 valgrind -q --tool=callgrind --toggle-collect='dat_*' \
        --callgrind-out-file="$OUT/callgrind" build/tests/libdat2/calls "${exports[@]}" >/dev/null
    for dump in "$OUT"/callgrind.*; do
        awk '/Client Request/ { name = $NF } /^totals:/ { print name, $2 }' "$dump"
    done | record libdat2-instructions 0 "$1"
    rm "$OUT"/callgrind*
}

# proxied CONTENDER DEVICE PROXY_INLINE WORK AMOUNT: two MFO clients of a daemon of their own.
proxied() {
    echo "proxy_inline $3" >"$OUT/mpxyd.conf"
    timeout 300 build/bin/mpxyd --service "$DAEMON_FOLDER" -O "$OUT/mpxyd.conf" 2>"$OUT/mpxyd.log" &
    until grep -qs 'accepting clients' "$OUT/mpxyd.log"; do kill -0 $! && sleep 0.02; done
    IA=bench-mfo-$2 dat_perf "$4" "$5" | record "$4" "$5" "$1"
    kill $!
    wait $!
    rm "$OUT/mpxyd.log"
}
