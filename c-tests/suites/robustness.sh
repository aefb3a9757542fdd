# shellcheck shell=bash
# Peers that die or stop, forks, exhaustion and confinement, by the programs of c-tests/robustness.
. c-tests/lib.sh
. c-tests/support/programs.sh

# Only in the throw-away guest: a control group whose members may have few verbs objects.
ration_the_guests_device() {
    local groups=/tmp/groups
    if [[ ! -d $groups/rationed ]]; then
        mkdir -p $groups && mount -t cgroup2 none $groups && echo +rdma >$groups/cgroup.subtree_control &&
            mkdir $groups/rationed && echo 'rxe0 hca_object=200' >$groups/rationed/rdma.max
    fi
    export RATIONED_GROUP=$groups/rationed/cgroup.procs
}

trials() {
    local CASE_SECONDS=300
    check_programs robustness passes_at_scale
    [[ $SCALE == small ]] || check 'a short soak' build/tests/soak 2 "$SERVER_IA"
}

[[ ${OUT:-} != /job/out ]] || ration_the_guests_device
for_each_ia trials
