/* Generated from crates/dat-abi. `UPDATE=1 cargo test -p daplomcm-dat-abi` renews it. */
#include <dat2/dat_registry.h>
