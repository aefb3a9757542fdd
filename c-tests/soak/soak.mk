# make soak: 8 ranks with mixed traffic, connection churn and random kills, for SOAK_SECONDS.
SOAK_SECONDS ?= 600
TEST_PROGRAMS += build/tests/soak

.PHONY: soak
soak: all build/tests/soak
	@SOAK_SECONDS=$(SOAK_SECONDS) c-tests/run c-tests/soak/soak.sh

build/tests/soak: $(wildcard c-tests/soak/*.[ch]) $(SUPPORT) $(SUPPORT_HEADERS) | build-packages
	$(STRICT_CC) -Ic-tests/support -o $@ $(filter %.c,$^) $(SUPPORT) -ldat2
