# As NVSHMEM's users write it.
NVCCFLAGS = -rdc=true -I$(NVSHMEM_HOME)/include
LDFLAGS = -L$(NVSHMEM_HOME)/lib

all: by_name by_halves by_path

by_name: ring.o kernel.o
	$(NVCC) $(NVCCFLAGS) $^ -o $@ $(LDFLAGS) -lnvshmem
by_halves: ring.o kernel.o
	$(NVCC) $(NVCCFLAGS) $^ -o $@ $(LDFLAGS) -lnvshmem_host -lnvshmem_device
by_path: ring.o kernel.o
	$(NVCC) $(NVCCFLAGS) $^ -o $@ $(NVSHMEM_HOME)/lib/libnvshmem.a

%.o: %.cu
	$(NVCC) $(NVCCFLAGS) -c $< -o $@
%.o: %.c
	$(NVCC) $(NVCCFLAGS) -c $< -o $@
