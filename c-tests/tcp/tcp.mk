TCP_TRIALS := $(patsubst c-tests/%.c,build/tests/%,$(wildcard c-tests/tcp/*.c))
TCP_SUPPORT := $(wildcard c-tests/tcp/support/*)
TEST_PACKAGES += nftables strace
TEST_PROGRAMS += $(TCP_TRIALS)

.PHONY: test-tcp

# Everything between two hosts, of which `make test` runs a part.
test-tcp: test-packages
	@$(MAKE) --no-print-directory all test-programs
	@TCP_MATRIX=whole c-tests/run tcp tcp-waits

build/tests/tcp/strangers: LDLIBS += -lfabric

$(TCP_TRIALS): build/tests/%: c-tests/%.c $(TCP_SUPPORT) $(SUPPORT) $(SUPPORT_HEADERS) | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -Ic-tests/support -o $@ $< $(filter %.c,$(TCP_SUPPORT)) $(SUPPORT) -ldat2 $(LDLIBS)
