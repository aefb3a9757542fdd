# make         the provider, libdat2, mpxyd, dapl-info, dapl-run and a dat.conf, under build/
# make demo    dtest and dapltest over shared memory, with latency and bandwidth
# make dist    an archive that runs on glibc 2.17 and later; `make rpm` packs the same files
# make test    every check and test; SUITES="stock intel-mpi" narrows the C suites
#
# PROFILE=quick builds in seconds instead of minutes.

PROFILE ?= release
CARGO ?= cargo
CFLAGS ?= -O2 -g

CARGO_FLAGS := --locked --profile $(PROFILE)
# The lints and the Rust tests need no optimiser, and gain from debug assertions.
CHECK_FLAGS := --locked --profile $(patsubst release,dev,$(PROFILE))
CARGO_FOLDER := $(or $(CARGO_TARGET_DIR),target)
CARGO_OUTPUT := $(CARGO_FOLDER)/$(patsubst dev,debug,$(PROFILE))
LIBRARY := build/lib/libdaplomcm.so.2
# In a folder of its own, so that a library path to the provider does not displace the system's.
REGISTRY := build/lib/daplomcm/libdat2.so.2
PRELOAD := build/lib/daplomcm/libdapl-run.so
PROGRAMS := mpxyd dapl-info dapl-run
STRICT_CC = $(CC) -std=gnu11 -Wall -Wextra -Werror -pthread -Iinclude $(CPPFLAGS) $(CFLAGS) $(LDFLAGS)

# The IA names that the stock clients open when none is given.
CLIENT_DEFAULT_NAMES := ofa-v2-mlx4_0-1u ofa-v2-ib0

BUILD_PACKAGES := gcc libc6-dev libclang-dev pkg-config libfabric-dev libibverbs-dev librdmacm-dev
# The C tests link against the system's libdat2, as users' programs did, and run on both.
DEMO_PACKAGES := dapl2-utils libdapl-dev
TEST_PACKAGES := $(DEMO_PACKAGES) iproute2 procps shellcheck valgrind

# Tools and downloads, which outlive `make clean`.
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/daplomcm
CARGO_ARC_VERSION := 0.6.2
CYCLE_CHECKER := $(CACHE)/cargo-arc-$(CARGO_ARC_VERSION)/bin/cargo-arc

CASES := $(patsubst c-tests/cases/%.c,build/tests/%,$(wildcard c-tests/cases/*.c))
SUPPORT := $(patsubst c-tests/%.c,build/tests/%.o,$(wildcard c-tests/support/*.c))
SUPPORT_HEADERS := $(wildcard c-tests/support/*.h include/*.h include/*/*.h)

# What the suites need beside `all`. The included files add to both lists and to TEST_PACKAGES.
TEST_PROGRAMS := $(CASES)
TEST_DOWNLOADS :=

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all rust demo test lint cycles test-rust test-loom test-programs test-downloads clean \
	build-packages demo-packages test-packages

-include packaging/install.mk packaging/portable.mk $(wildcard c-tests/*/*.mk)

all: $(LIBRARY) $(REGISTRY) $(PRELOAD) build/dat.conf

# Cargo knows what is stale. `install -C` keeps the date of a file that did not change.
rust: | build-packages
	$(CARGO) build $(CARGO_FLAGS)
	@install -CD $(CARGO_OUTPUT)/libdaplomcm.so $(LIBRARY)
	@install -CD -t build/bin $(PROGRAMS:%=$(CARGO_OUTPUT)/%)
	@echo $(PORTABLE) >build/portable

$(LIBRARY) $(PROGRAMS:%=build/bin/%): rust ;

$(REGISTRY): rust
	@CC='$(CC)' LDFLAGS='$(PORTABLE_FLAGS) $(LDFLAGS)' crates/libdat2/link $(CARGO_OUTPUT)/libdat_registry.a $(CARGO_OUTPUT)/libdat2.so.2
	@install -CD $(CARGO_OUTPUT)/libdat2.so.2 $@
	@ln -sf $(@F) $(basename $@)

$(PRELOAD): crates/tools/preload.c rust
	@$(CC) $(PORTABLE_FLAGS) -std=gnu11 -Wall -Wextra -Werror -Iinclude $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) \
		-shared -fPIC -Wl,-z,defs -o $(CARGO_OUTPUT)/$(@F) $< -ldl
	@install -CD $(CARGO_OUTPUT)/$(@F) $@

# Written every time, since it holds the path of a tree that may have moved.
.PHONY: build/dat.conf
build/dat.conf: build/bin/dapl-info
	@rm -f $@.new
	@$< conf --install --staged --file $@.new --library $(LIBRARY) >/dev/null
	@{ grep -v '^#' $@.new; $(foreach name,$(CLIENT_DEFAULT_NAMES),sed -n 's/^ofa-v2-auto /$(name) /p' $@.new;) } >$@
	@rm $@.new

build-packages:
	@packaging/need-packages $(BUILD_PACKAGES)

demo-packages:
	@packaging/need-packages $(BUILD_PACKAGES) $(DEMO_PACKAGES)

test-packages:
	@packaging/need-packages $(BUILD_PACKAGES) $(TEST_PACKAGES)

demo: demo-packages
	@$(MAKE) --no-print-directory all
	@c-tests/demo

# The checks and the downloads run beside the optimised build, most of which uses one core.
# cargo-arc takes minutes to build, so it has the time that the first suites leave idle.
test: test-packages
	@mkdir -p build
	@$(MAKE) --no-print-directory --silent PORTABLE=$(CAN_BE_PORTABLE) all & building=$$!; \
	$(MAKE) --no-print-directory test-rust test-loom >build/checks.log 2>&1 & checking=$$!; \
	$(MAKE) --no-print-directory --silent test-programs test-downloads lint; failed=$$?; \
	wait $$building || failed=1; wait $$checking || failed=1; cat build/checks.log; exit $$failed
	@nice -n 19 $(MAKE) --no-print-directory --silent cycles >build/cycles.log 2>&1 & checking=$$!; \
	c-tests/run $(SUITES); failed=$$?; \
	wait $$checking || { cat build/cycles.log; failed=1; }; exit $$failed

lint: | build-packages
	$(CARGO) fmt --check --all
	shellcheck -x $$(grep -rlE '^#!.*\b(ba)?sh$$|^# shellcheck shell=' .ci c-tests crates packaging)
	$(CARGO) clippy $(CHECK_FLAGS) --all-targets -- -D warnings
	$(CARGO) fmt --check --manifest-path fuzz/Cargo.toml
	$(CARGO) clippy --locked --manifest-path fuzz/Cargo.toml --target-dir $(CARGO_FOLDER) \
		--no-default-features -- -D warnings

cycles: $(CYCLE_CHECKER)
	$< arc check

$(CYCLE_CHECKER):
	CARGO_PROFILE_DEV_DEBUG=false $(CARGO) install --quiet --locked --debug --root $(dir $(@D)) cargo-arc@$(CARGO_ARC_VERSION)

test-rust: | build-packages
	$(CARGO) test $(CHECK_FLAGS)

# The wrapper sets `--cfg loom` for our crates alone. RUSTFLAGS would rebuild every dependency.
test-loom: | build-packages
	RUSTC_WORKSPACE_WRAPPER="$$PWD/packaging/rustc-loom" $(CARGO) test $(CHECK_FLAGS) \
		-p daplomcm -p daplomcm-soft -p daplomcm-proxy -p daplomcm-sys --features loom --lib loom_

test-programs: $(TEST_PROGRAMS)

$(TEST_PROGRAMS): | demo-packages

test-downloads: $(TEST_DOWNLOADS)

$(SUPPORT): build/tests/%.o: c-tests/%.c $(SUPPORT_HEADERS) | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -Ic-tests -Ic-tests/support -c -o $@ $<

$(CASES): build/tests/%: c-tests/cases/%.c $(SUPPORT) $(SUPPORT_HEADERS) | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -Ic-tests -Ic-tests/support -o $@ $< $(SUPPORT) -ldat2 $(LDLIBS)

clean:
	rm -rf build
	$(CARGO) clean
