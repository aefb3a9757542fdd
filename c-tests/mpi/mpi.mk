# Intel MPI exists only for x86-64.
ifeq ($(shell uname -m),x86_64)
TEST_PACKAGES += netpipe-mpich2 python3-pip unzip
TEST_PROGRAMS += build/tests/mpi_verify

# The first use of the script downloads Intel MPI.
build/tests/mpi_verify: c-tests/mpi/verify.c | build-packages
	@mkdir -p $(@D)
	prefix=$$(c-tests/rig/intel-mpi --prefix) && \
		$(STRICT_CC) -isystem "$$prefix/include" -o $@ $< -L"$$prefix/lib" -lmpi
endif
