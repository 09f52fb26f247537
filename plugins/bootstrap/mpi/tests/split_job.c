/* split-job PLUGIN: each half of MPI_COMM_WORLD, in reverse order, opens a job of its own. */
#include <isomem/abi/bootstrap.h>

#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const char* look_up(void* context, const char* name) {
  (void)context;
  return getenv(name);
}

int main(int argc, char** argv) {
  if (argc != 2) return EXIT_FAILURE;
  const isomem_bootstrap_plugin* (*entry)(void) = NULL;
  *(void**)&entry = dlsym(dlopen(argv[1], RTLD_NOW), "isomem_bootstrap_entry");
  const isomem_bootstrap_plugin* plugin = entry();
  const isomem_services services = {.size = sizeof services, .setting = look_up};
  MPI_Comm half = MPI_COMM_NULL;
  const isomem_bootstrap_args args = {sizeof args, &services, &half};
  isomem_bootstrap* job = NULL;
  isomem_error error;
  int32_t rank = 0;
  int32_t count = 0;
  if (plugin->open(&args, &job, &rank, &count, &error) != ISOMEM_OK) puts(error.message);

  int world_rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  if (plugin->open(&args, &job, &rank, &count, &error) != ISOMEM_OK) puts(error.message);

  MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, -world_rank, &half);
  if (plugin->open(&args, &job, &rank, &count, &error) != ISOMEM_OK || count != 2) abort();
  MPI_Comm_free(&half);
  int all[2];
  if (plugin->allgather(job, &world_rank, all, sizeof world_rank, &error) != ISOMEM_OK) abort();
  printf("rank %d is PE %d of %d and %d\n", world_rank, rank, all[0], all[1]);

  MPI_Finalize();
  if (plugin->allgather(job, &world_rank, all, sizeof world_rank, &error) != ISOMEM_OK) {
    puts(error.message);
  }
  plugin->close(job);
  return EXIT_SUCCESS;
}
