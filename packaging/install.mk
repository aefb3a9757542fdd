# make install, make uninstall and make deb. docs/installing.md explains the variables.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
# An installation for the whole machine must go where its libdat2 reads dat.conf.
SYSTEM_CONFIGURATION = $(shell test -e '$(subst ','\'',$(DESTDIR))/etc/rdma/dat.conf' && echo /etc/rdma || echo /etc)
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),$(SYSTEM_CONFIGURATION),$(PREFIX)/etc)

DEB_PACKAGES := dpkg-dev
TEST_PACKAGES += $(DEB_PACKAGES) git jq

.PHONY: install uninstall deb

install uninstall: export PREFIX := $(PREFIX)
install uninstall: export LIBDIR := $(LIBDIR)
install uninstall: export SYSCONFDIR := $(SYSCONFDIR)
install uninstall: export DESTDIR := $(DESTDIR)

# Under sudo, cargo is seldom on the path. What `make` has built is then installed as it is.
install: $(if $(shell command -v $(CARGO)),all)
	@packaging/install

uninstall:
	@packaging/install --remove

deb: all
	@packaging/need-packages $(DEB_PACKAGES)
	@packaging/deb/build
