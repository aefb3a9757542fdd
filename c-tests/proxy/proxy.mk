PROXY_CASES := $(patsubst c-tests/%.c,build/tests/%,$(wildcard c-tests/proxy/*.c))
PROXY_SUPPORT := $(wildcard c-tests/proxy/support/*)
SCIF_STAND_IN := build/tests/scif/libscif.so.0

TEST_PROGRAMS += $(PROXY_CASES) $(SCIF_STAND_IN)

$(SCIF_STAND_IN): c-tests/proxy/rig/scif_stand_in.c c-tests/proxy/rig/scif.h | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -Wno-unused-parameter -shared -fPIC -Wl,-soname,$(@F) -o $@ $<

$(PROXY_CASES): build/tests/%: c-tests/%.c $(PROXY_SUPPORT) $(SUPPORT) $(SUPPORT_HEADERS) | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -Ic-tests/support -o $@ $< $(filter %.c,$(PROXY_SUPPORT)) $(SUPPORT) -ldat2 -ldl
