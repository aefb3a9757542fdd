GUEST_PACKAGES := qemu-system-x86 busybox-static cpio kmod ibverbs-providers
PRELOADS := $(patsubst %,build/tests/%.so,lid_shim long_messages strict_adapter wire_tap)
GUEST_CASES := $(patsubst c-tests/guest/%.c,build/tests/guest/%,$(wildcard c-tests/guest/*.c))

TEST_PACKAGES += $(GUEST_PACKAGES)
TEST_PROGRAMS += $(PRELOADS) $(GUEST_CASES)
TEST_DOWNLOADS += guest-image $(if $(CAN_BE_PORTABLE),old-rdma-core)

.PHONY: guest-image old-rdma-core test-guest-full

guest-image: test-packages
	@c-tests/rig/rdma-guest --prepare

# The oldest that conda-forge has. It does not name libnl, which it links.
old-rdma-core:
	@packaging/need-conda $(CACHE)/rdma-core-28 rdma-core=28 libnl

# The whole matrix in the guest, of which `make test` runs a part.
test-guest-full: test-packages
	@$(MAKE) --no-print-directory all test-programs test-downloads
	@GUEST_MATRIX=whole c-tests/run guest

$(PRELOADS): build/tests/%.so: c-tests/rig/%.c c-tests/rig/preload.h | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -shared -fPIC -o $@ $(filter %.c,$^) -libverbs $(PRELOAD_LIBRARIES)

build/tests/strict_adapter.so: c-tests/rig/strict_subnet.c c-tests/rig/strict_adapter.h
build/tests/strict_adapter.so: PRELOAD_LIBRARIES := -Wl,--no-as-needed -lrdmacm

$(GUEST_CASES): build/tests/guest/%: c-tests/guest/%.c $(SUPPORT) $(SUPPORT_HEADERS) | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -Ic-tests/support -o $@ $< $(SUPPORT) -ldat2
