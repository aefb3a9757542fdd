# Intel MPI exists only for x86-64.
ifeq ($(shell uname -m),x86_64)
TEST_PACKAGES += netpipe-mpich2 python3-pip unzip
MPI_PROGRAMS := $(patsubst c-tests/mpi/%.c,build/tests/mpi_%,$(wildcard c-tests/mpi/*.c))
TEST_PROGRAMS += $(MPI_PROGRAMS)

# The first use of the script downloads Intel MPI.
$(MPI_PROGRAMS): build/tests/mpi_%: c-tests/mpi/%.c c-tests/mpi/group.h | build-packages
	@mkdir -p $(@D)
	prefix=$$(c-tests/rig/intel-mpi --prefix) && \
		$(STRICT_CC) -isystem "$$prefix/include" -o $@ $< -L"$$prefix/lib" -lmpi -Wl,--as-needed -ldat2
endif
