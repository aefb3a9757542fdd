ifeq ($(shell uname -m),x86_64)
TEST_PROGRAMS += build/tests/old_kernel

build/tests/old_kernel: c-tests/archive/old_kernel.c | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -o $@ $<
endif
