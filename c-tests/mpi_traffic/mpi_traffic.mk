TEST_PROGRAMS += build/tests/mpi_traffic

build/tests/mpi_traffic: c-tests/mpi_traffic.c $(wildcard c-tests/mpi_traffic/*.c) c-tests/support/far_host.h | build-packages
	@mkdir -p $(@D)
	$(STRICT_CC) -o $@ $< -ldat2
