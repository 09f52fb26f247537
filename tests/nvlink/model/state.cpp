#include "state.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <set>
#include <string>

namespace gpu_model {
namespace {

constexpr size_t kHeaderBytes = 64 << 10;
static_assert(sizeof(Header) <= kHeaderBytes);

struct CallLog {
  std::mutex mutex;
  std::map<std::string, int> calls;
  std::string failing;
  int successes = 0;
};

CallLog& call_log() {
  static auto* const instance = new CallLog;  // Threads may outlive static objects.
  return *instance;
}

int variable(const char* name, int if_unset) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : if_unset;
}

uint64_t inode_of(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

char* map_file(char* address, size_t bytes, int access, int descriptor, off_t offset,
               int sharing = MAP_SHARED) {
  void* mapped = mmap(address, bytes, access, sharing | (address != nullptr ? MAP_FIXED : 0),
                      descriptor, offset);
  if (mapped == MAP_FAILED) violation("an allocation's file cannot be mapped");
  return static_cast<char*>(mapped);
}

}  // namespace

Machine& machine() {
  static Machine instance{variable("GPU_MODEL_GPUS_PER_HOST", Machine().gpus_per_host),
                          variable("GPU_MODEL_GPUS_PER_RACK", 0),
                          variable("GPU_MODEL_MULTICAST", 0) != 0,
                          variable("GPU_MODEL_GPUDIRECT", 0) != 0};
  return instance;
}

int own_gpu() {
  static const int rank = variable("SHMEM_RUN_PE", 0);
  return rank;
}

State& state() {
  static auto* const instance = new State;
  return *instance;
}

void fail(const char* function, int successes) {
  const std::lock_guard lock(call_log().mutex);
  call_log().failing = function != nullptr ? function : "";
  call_log().successes = successes;
}

int calls(const char* function) {
  const std::lock_guard lock(call_log().mutex);
  return call_log().calls[function];
}

bool enter(const char* function) {
  const std::lock_guard lock(call_log().mutex);
  ++call_log().calls[function];
  return call_log().failing == function && call_log().successes-- == 0;
}

void violation(const char* rule) {
  std::fprintf(stderr, "GPU model, GPU %d: %s\n", own_gpu(), rule);
  std::abort();
}

size_t live_objects() {
  const std::lock_guard lock(state().mutex);
  return state().handles.size() + state().reservations.size() + state().mappings.size() +
         live_resources();
}

int FileName::open() const {
  const std::string path = "/proc/" + std::to_string(pid) + "/fd/" + std::to_string(descriptor);
  const int opened = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (opened < 0 || inode_of(opened) == inode) return opened;
  close(opened);
  return -1;
}

Allocation::Allocation(int descriptor)
    : descriptor(descriptor),
      header(reinterpret_cast<Header*>(
          map_file(nullptr, kHeaderBytes, PROT_READ | PROT_WRITE, descriptor, 0))) {}

Allocation::Allocation(size_t bytes, const CUmemAllocationProp& properties)
    : Allocation(memfd_create("gpu-model", MFD_CLOEXEC)) {
  if (ftruncate(descriptor, static_cast<off_t>(kHeaderBytes + bytes)) != 0) {
    violation("an allocation's file cannot grow");
  }
  *header = {bytes, properties, own_gpu(), machine().imex_channel, machine().pid_namespace};
}

Allocation::~Allocation() {
  if (!bound.empty()) violation("a multicast object is let go while memory is bound to it");
  munmap(header, kHeaderBytes);
  close(descriptor);
}

FileName Allocation::name() const { return {getpid(), descriptor, inode_of(descriptor)}; }

char* Allocation::map(char* address) const {
  const int block = machine().gpus_with_stores;
  return map_file(address, header->bytes, PROT_NONE, descriptor, kHeaderBytes,
                  header->gpu / block == own_gpu() / block ? MAP_SHARED : MAP_PRIVATE);
}

CUmemGenericAllocationHandle hold(const std::shared_ptr<Allocation>& allocation) {
  const auto handle = reinterpret_cast<CUmemGenericAllocationHandle>(allocation.get());
  ++allocation->references;
  state().handles[handle] = allocation;
  return handle;
}

const std::shared_ptr<Allocation>& allocation_of(CUmemGenericAllocationHandle handle) {
  const auto found = state().handles.find(handle);
  if (found == state().handles.end()) violation("a handle is used that is not held");
  return found->second;
}

CUresult check_peer_access(const Header& theirs) {
  if (!have_peer_access(own_gpu(), theirs.gpu)) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  std::set<int> gpus{own_gpu(), theirs.gpu};
  for (const Ranges* ranges : {&state().mappings, &state().blocks}) {
    for (const auto& [start, range] : *ranges) {
      if (range.accessible) gpus.insert(range.allocation->header->gpu);
    }
  }
  return std::ssize(gpus) - 1 > machine().max_peers ? CUDA_ERROR_TOO_MANY_PEERS : CUDA_SUCCESS;
}

const Ranges::value_type* range_holding(const Ranges& ranges, CUdeviceptr address) {
  auto range = ranges.upper_bound(address);
  if (range == ranges.begin()) return nullptr;
  --range;
  return address - range->first < range->second.bytes ? &*range : nullptr;
}

}  // namespace gpu_model
