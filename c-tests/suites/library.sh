# shellcheck shell=bash
# The library as the dynamic linker and a C compiler see it.
. c-tests/lib.sh

exports_three_symbols() {
    diff <(nm -D --defined-only --format=just-symbols "$LIBRARY") - <<'SYMBOLS'
dapl_extensions
dat_provider_fini
dat_provider_init
SYMBOLS
}

# has_tag REGEX
has_tag() {
    LC_ALL=C run tags readelf --dynamic "$LIBRARY"
    expect_output tags "$1"
}

links_no_rdma_core() {
    LC_ALL=C run tags readelf --dynamic --dyn-syms --wide "$LIBRARY" build/bin/*
    expect_output tags NEEDED
    reject_output tags 'libibverbs|librdmacm| _?(ibv|rdma)_'
}

header_compiles() {
    cc -std=gnu11 -Wall -Wextra -Werror -Iinclude -fsyntax-only -x c include/daplomcm.h
}

demo_prints_its_figures() {
    run demo c-tests/demo
    expect_output demo 'latency +[0-9.]*[1-9][0-9.]* us'
    expect_output demo 'bandwidth +[0-9.]*[1-9][0-9.]* GB/s'
    expect_quiet demo
}

check 'it exports three symbols' exports_three_symbols
check 'it has its soname' has_tag 'soname: \[libdaplomcm\.so\.2\]'
check 'it links libdat2' has_tag 'NEEDED.*\[libdat2\.so\.2\]'
check 'nothing links rdma-core' links_no_rdma_core
check 'it is never unloaded' has_tag 'Flags:.* NODELETE'
check 'its header compiles' header_compiles
check 'the demo prints its figures' demo_prints_its_figures
