TEST_PROGRAMS += build/tests/libdat2/stub.so build/tests/libdat2/calls build/tests/libdat2/names

# As the original's providers, it does not link libdat2.
build/tests/libdat2/stub.so: c-tests/libdat2/stub.c $(SUPPORT_HEADERS) | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -shared -fPIC -o $@ $<

build/tests/libdat2/%: c-tests/libdat2/%.c $(SUPPORT_HEADERS) | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -o $@ $< -ldat2 -ldl
