# make install, make uninstall and make deb. docs/installing.md explains the variables.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
# libdat2 reads /etc/dat.conf, so that is where an installation for the whole machine must go.
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),/etc,$(PREFIX)/etc)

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
