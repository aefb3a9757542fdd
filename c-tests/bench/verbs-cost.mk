TEST_PROGRAMS += build/tests/verbs-cost

.PHONY: bench-verbs

bench-verbs: test-packages
	@$(MAKE) --no-print-directory all guest-image build/tests/lid_shim.so build/tests/verbs-cost
	@c-tests/bench/verbs-cost

build/tests/verbs-cost: c-tests/bench/verbs-cost.c $(SUPPORT) $(SUPPORT_HEADERS) | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -Ic-tests/support -o $@ $< $(SUPPORT) -ldat2 -libverbs
