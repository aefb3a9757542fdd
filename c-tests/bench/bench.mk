BENCH_PACKAGES := ucx-utils libfabric-bin datamash gnuplot-nox
DAT_PERF := $(wildcard c-tests/bench/dat-perf/*)
TEST_PROGRAMS += build/tests/dat-perf build/tests/floor

.PHONY: bench

bench: test-packages
	@packaging/need-packages $(BENCH_PACKAGES)
	@$(MAKE) --no-print-directory all test-programs test-downloads
	@c-tests/bench/run $(PARTS)

build/tests/dat-perf: $(DAT_PERF) $(SUPPORT) $(SUPPORT_HEADERS) | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -Ic-tests/support -o $@ $(filter %.c,$(DAT_PERF)) $(SUPPORT) -ldat2

build/tests/floor: c-tests/bench/floor.c | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -o $@ $<
