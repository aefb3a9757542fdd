TRIALS := $(patsubst c-tests/robustness/%.c,build/tests/%,$(wildcard c-tests/robustness/*.c))
TEST_PROGRAMS += $(TRIALS)

$(TRIALS): build/tests/%: c-tests/robustness/%.c $(SUPPORT) $(SUPPORT_HEADERS) | build-packages
	$(STRICT_CC) -Ic-tests/support -o $@ $< $(SUPPORT) -ldat2
