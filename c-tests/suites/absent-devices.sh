# shellcheck shell=bash
# The stock names on a machine that lacks their devices. An MPI tries every line from every rank.
. c-tests/lib.sh

stock_names_fail_cleanly() {
    local name device tried=0
    while read -r name _ _ _ _ _ device _; do
        device=${device#\"}
        # Where there is no device at all, scif0 means shm.
        [[ $name != \#* && $device != scif0 && ! -e /sys/class/infiniband/$device ]] || continue
        quietly build/tests/guest/absent --case 'a_device_*' "$name"
        ((++tried))
    done <dat.conf.d/10-stock-mcm.conf
    ((tried > 0))
}

check 'every stock name fails at once and in silence' stock_names_fail_cleanly
check 'auto says that shm reaches no other host' quietly build/tests/guest/absent --case 'another_host*' ofa-v2-auto
