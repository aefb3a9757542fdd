# shellcheck shell=bash
# The exports of our libdat2, for the suite and the benchmark.

# Those that pass a call on to the provider.
forwarded_exports() {
    nm -D --defined-only --without-symbol-versions --format=just-symbols build/lib/daplomcm/libdat2.so.2 |
        grep '^dat_' | grep -vE 'registry|strerror|ia_(openv|close)'
}
