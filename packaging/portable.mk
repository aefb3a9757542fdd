# make dist and make rpm. With PORTABLE=yes, `all` links against glibc 2.17, and so runs on RHEL 7 and later.

CONDA ?= micromamba
export CONDA
OLD_GLIBC := $(CACHE)/glibc-2.17
SYSROOT := $(OLD_GLIBC)/x86_64-conda-linux-gnu/sysroot
SYSROOT_FLAGS := --sysroot=$(SYSROOT) -B$(SYSROOT)/usr/lib64 -L$(SYSROOT)/usr/lib64
# The tests run on a portable build where one can be made, so that the archive needs no build of its own.
CAN_BE_PORTABLE := $(if $(and $(filter x86_64,$(shell uname -m)),$(shell command -v $(CONDA))),yes)

RPM_PACKAGES := rpm
TEST_PACKAGES += $(RPM_PACKAGES)

.PHONY: dist rpm old-glibc

ifdef PORTABLE
PORTABLE_FLAGS := $(SYSROOT_FLAGS)
rust: export SYSROOT := $(SYSROOT)
rust: export RUSTC_WORKSPACE_WRAPPER := $(OLD_GLIBC)/rustc-sysroot
rust: | old-glibc
endif

# Cargo rebuilds when the wrapper's path changes, so that lies outside the tree. The tests need libgcc.
old-glibc:
	@packaging/need-conda $(OLD_GLIBC) sysroot_linux-64=2.17 libgcc
	@install -C packaging/rustc-sysroot $(OLD_GLIBC)

dist:
	@$(MAKE) --no-print-directory PORTABLE=yes all
	@packaging/archive

rpm:
	@packaging/need-packages $(RPM_PACKAGES)
	@$(MAKE) --no-print-directory PORTABLE=yes all
	@archive=$$(packaging/archive) && packaging/rpm/build "$$archive"
