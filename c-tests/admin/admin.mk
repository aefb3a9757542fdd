TEST_PROGRAMS += build/tests/hello build/tests/allreduce build/tests/without_process_vm

build/tests/hello build/tests/allreduce: build/tests/%: examples/%.c | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -o $@ $< -ldat2

build/tests/without_process_vm: c-tests/admin/without_process_vm.c $(SUPPORT) $(SUPPORT_HEADERS) | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -Ic-tests/support -o $@ $< $(SUPPORT) -ldat2
