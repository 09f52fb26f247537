// The bootstrap of PEs that are the ranks of an MPI communicator.
#include <isomem/plugin/bootstrap/process.hpp>
#include <isomem/plugin/bootstrap/table.hpp>
#include <isomem/plugin/bootstrap/watchdog.hpp>
#include <isomem/support/fail.hpp>

#include <mpi.h>

#include <array>
#include <climits>
#include <cstring>
#include <vector>

namespace isomem::bootstrap {
namespace {

void check_mpi(int code, const char* call) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  support::fail(ISOMEM_ERROR_NETWORK, "{}: {}", call, text.data());
}

bool mpi_flag(int (*query)(int*)) {
  int answer = 0;
  query(&answer);
  return answer != 0;
}

void require_mpi_alive() {
  if (!mpi_flag(MPI_Finalized)) return;
  throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                       "MPI has been finalized: call nvshmem_finalize before MPI_Finalize");
}

// Our MPI calls resolve to the program's MPI library. Open MPI and MPICH have different ABIs, so it
// must be of the kind that this plugin was compiled for.
void require_same_mpi() {
#ifdef OPEN_MPI
  constexpr bool kBuiltForOpenMpi = true;
#else
  constexpr bool kBuiltForOpenMpi = false;
#endif
  Dl_info library{};
  if (::dladdr(reinterpret_cast<void*>(PMPI_Initialized), &library) == 0) return;
  void* handle = ::dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return;
  const bool is_open_mpi = ::dlsym(handle, "ompi_mpi_comm_world") != nullptr;
  ::dlclose(handle);
  if (is_open_mpi == kBuiltForOpenMpi) return;
  support::fail(ISOMEM_ERROR_VERSION,
                "the program uses {}, but the mpi bootstrap was built for {}; build it with "
                "-DMPI_C_COMPILER set to the program's mpicc",
                library.dli_fname, kBuiltForOpenMpi ? "Open MPI" : "another MPI");
}

void finalize_mpi() {
  if (!mpi_flag(MPI_Finalized)) MPI_Finalize();
}

void initialize_mpi(const isomem_services& services) {
  make_library_global(PMPI_Initialized);
  const std::jthread watchdog =
      start_watchdog(services, kOpening, "other processes to call MPI_Init");
  int provided = 0;
  check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided), "MPI_Init_thread");
  at_clean_exit<finalize_mpi>();
}

class MpiJob final : public isomem_bootstrap {
 public:
  MpiJob(const isomem_services& services, MPI_Comm given) : timer_(services) {
    check_mpi(MPI_Comm_rank(given, &rank), "MPI_Comm_rank");
    check_mpi(MPI_Comm_size(given, &count), "MPI_Comm_size");
    // A duplicate keeps our messages apart from the program's, and lets it free the original.
    check_mpi(MPI_Comm_idup(given, &buffers_->communicator, &buffers_->request), "MPI_Comm_idup");
    complete(kOpening);
    communicator_ = buffers_->communicator;
    check_mpi(MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  }

  ~MpiJob() override {
    if (buffers_ && !mpi_flag(MPI_Finalized)) MPI_Comm_free(&communicator_);
  }

  void allgather(const void* mine, void* all, size_t bytes) override {
    require_mpi_alive();
    if (!buffers_)
      throw support::Error(ISOMEM_ERROR_PEER_FAILED, "an earlier bootstrap exchange failed");
    if (bytes > INT_MAX)
      throw support::Error(ISOMEM_ERROR_INVALID_VALUE, "a record is too large for MPI");
    std::vector<char>& records = buffers_->records;
    records.resize(bytes * count);
    std::memcpy(&records[bytes * rank], mine, bytes);
    check_mpi(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, records.data(), static_cast<int>(bytes),
                             MPI_BYTE, communicator_, &buffers_->request),
              "MPI_Iallgather");
    complete(kGathering);
    std::memcpy(all, records.data(), records.size());
  }

  void end_job(int status) override {
    if (!mpi_flag(MPI_Finalized)) MPI_Abort(communicator_, status);
  }

 private:
  // The memory that MPI writes to while a non-blocking call is in progress.
  struct Buffers {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm communicator = MPI_COMM_NULL;
    std::vector<char> records;
  };

  // It polls, because MPI_Wait would keep a core busy and cannot time out.
  void complete(const char* activity) {
    constexpr int kPollsBeforeSleep = 2000;
    // A collective cannot be cancelled, so after a failure its buffers are left to MPI for ever.
    Buffers* buffers = buffers_.release();
    timer_.start(activity);
    int done = 0;
    for (int polls = 0; done == 0; polls = std::min(polls + 1, kPollsBeforeSleep)) {
      if (polls == kPollsBeforeSleep) std::this_thread::sleep_for(std::chrono::microseconds(200));
      if (polls > 0) std::this_thread::yield();
      timer_.check([] { return "other ranks of the communicator (MPI does not say which)"; });
      check_mpi(MPI_Test(&buffers->request, &done, MPI_STATUS_IGNORE), "MPI_Test");
    }
    buffers_.reset(buffers);
  }

  StallTimer timer_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  std::unique_ptr<Buffers> buffers_ = std::make_unique<Buffers>();
};

MPI_Comm given_communicator(const void* address) {
  if (!mpi_flag(MPI_Initialized)) {
    throw support::Error(
        ISOMEM_ERROR_INVALID_VALUE,
        "a communicator was given, but MPI is not initialized: call MPI_Init first, and "
        "use the MPI that the mpi bootstrap was built for");
  }
  MPI_Comm communicator = *static_cast<const MPI_Comm*>(address);
  int is_inter = 0;
  if (communicator != MPI_COMM_NULL) MPI_Comm_test_inter(communicator, &is_inter);
  if (communicator == MPI_COMM_NULL || is_inter != 0) {
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                         "the communicator is MPI_COMM_NULL or an inter-communicator");
  }
  return communicator;
}

std::unique_ptr<isomem_bootstrap> open_mpi(const isomem_bootstrap_args& args) {
  require_same_mpi();
  require_mpi_alive();
  if (args.mpi_comm != nullptr) {
    return std::make_unique<MpiJob>(*args.services, given_communicator(args.mpi_comm));
  }
  if (!mpi_flag(MPI_Initialized)) initialize_mpi(*args.services);
  return std::make_unique<MpiJob>(*args.services, MPI_COMM_WORLD);
}

int detect_mpirun(const isomem_services* services) {
#ifdef OPEN_MPI
  const char* rank_variable = "OMPI_COMM_WORLD_RANK";
#else
  const char* rank_variable = "PMI_RANK";
#endif
  return support::text_setting(*services, rank_variable).empty() ? kAbsent : kMpiLauncher;
}

}  // namespace
}  // namespace isomem::bootstrap

const isomem_bootstrap_plugin* isomem_bootstrap_entry() {
  using namespace isomem::bootstrap;
  static constexpr isomem_bootstrap_plugin kTable =
      make_table<open_mpi>("mpi", "The ranks of an MPI communicator", detect_mpirun);
  return &kTable;
}
