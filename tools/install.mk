# make install, make uninstall and make deb. They install no package.

BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man

# Paths reach the scripts through the environment, so they may hold spaces and quotes.
$(foreach name,BUILD VERSION DESTDIR PREFIX BINDIR LIBDIR INCLUDEDIR DATADIR MANDIR STATIC_LIBS BENCH_LIBS,\
  $(eval install uninstall deb: export HK_INSTALL_$(name) = $$($(name))))

install: all
	$(Q)tools/install.sh install

uninstall:
	$(Q)tools/install.sh uninstall

deb: all
	$(Q)CC='$(CC)' tools/deb/build.sh

.PHONY: install uninstall deb
