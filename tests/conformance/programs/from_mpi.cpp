// Makes a job of each half of MPI's ranks, in reverse order, and then one of them all.
#include <mpi.h>

#include <cstring>

#include "programs/require.hpp"

namespace conformance {
namespace {

void run_job(MPI_Comm comm, bool by_setter) {
  int world_rank = 0;
  int rank = 0;
  int count = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &count);

  nvshmemx_init_attr_t attributes;
  std::memset(&attributes, 0xa5, sizeof attributes);  // Programs set one field and no more.
  if (by_setter) {
    REQUIRE(nvshmemx_set_attr_mpi_comm_args(&comm, &attributes) == 0);
  } else {
    attributes.mpi_comm = &comm;
  }
  REQUIRE(nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attributes) == 0);
  REQUIRE(nvshmem_my_pe() == rank && nvshmem_n_pes() == count);

  int by_mpi = -1;
  MPI_Sendrecv(&world_rank, 1, MPI_INT, next_pe(), 0, &by_mpi, 1, MPI_INT, previous_pe(), 0, comm,
               MPI_STATUS_IGNORE);
  REQUIRE(shift_round_ring(world_rank) == by_mpi);
  nvshmem_finalize();
}

}  // namespace
}  // namespace conformance

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  conformance::run_job(half, true);
  conformance::run_job(MPI_COMM_WORLD, false);
  MPI_Comm_free(&half);
  return MPI_Finalize();
}
