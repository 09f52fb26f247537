// Helpers for symmetric memory, teams, QPs and captured error messages.
#include "harness/job.hpp"

#include <fmt/core.h>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "harness/platform.hpp"

namespace conformance {

int my_pe() { return nvshmem_my_pe(); }
int pe_count() { return nvshmem_n_pes(); }
int peer(int distance) { return (my_pe() + distance % pe_count() + pe_count()) % pe_count(); }

Symmetric allocate_symmetric(size_t bytes) {
  void* memory = nvshmem_malloc(bytes);
  if (memory == nullptr) throw std::runtime_error(fmt::format("no room for {} bytes", bytes));
  return {static_cast<unsigned char*>(memory), nvshmem_free};
}

Bytes read_bytes(const void* from, size_t bytes) {
  Bytes result(bytes);
  if (bytes > 0) platform::copy(result.data(), from, bytes);
  return result;
}

void write_bytes(void* to, const Bytes& bytes) {
  if (!bytes.empty()) platform::copy(to, bytes.data(), bytes.size());
}

Bytes from_all_pes(const Bytes& mine) {
  Bytes all(mine.size() * pe_count());
  const Symmetric records = allocate_symmetric(all.size());
  nvshmem_putmem(&records[mine.size() * my_pe()], mine.data(), mine.size(), 0);
  nvshmem_barrier_all();
  nvshmem_getmem(all.data(), records.get(), all.size(), 0);
  return all;
}

std::vector<int> create_qps(int count) {
  nvshmemx_qp_handle_t* array = nullptr;
  if (nvshmemx_qp_create(count, &array) != 0) throw std::runtime_error("no queue pairs were made");
  std::vector<int> handles(array, array + count);
  std::free(array);
  return handles;
}

int some_qp(uint64_t choice) {
  static const std::vector<int> handles = create_qps(3);
  return handles[choice % handles.size()];
}

int Team::rank_of(int pe) const {
  const auto found = std::find(members.begin(), members.end(), pe);
  return found == members.end() ? -1 : static_cast<int>(found - members.begin());
}

Team world_team() {
  Team world{"world", NVSHMEM_TEAM_WORLD, {}};
  for (int pe = 0; pe < pe_count(); ++pe) world.members.push_back(pe);
  return world;
}

Team built_in_team(const std::string& name, nvshmem_team_t handle) {
  Team team{name, handle, {}};
  for (int rank = 0; rank < nvshmem_team_n_pes(handle); ++rank) {
    team.members.push_back(nvshmem_team_translate_pe(handle, rank, NVSHMEM_TEAM_WORLD));
  }
  return team;
}

SplitTeam::SplitTeam(const Team& parent, int start, int stride, int count) {
  name = fmt::format("{}[start {}, stride {}, size {}]", parent.name, start, stride, count);
  for (int i = 0; i < count; ++i) members.push_back(parent.members.at(start + i * stride));
  if (parent.rank() < 0) return;
  handle = NVSHMEM_TEAM_WORLD;  // A non-member must be given the invalid team.
  if (nvshmem_team_split_strided(parent.handle, start, stride, count, nullptr, 0, &handle) != 0) {
    throw std::runtime_error(fmt::format("could not split {}", name));
  }
}

SplitTeam::~SplitTeam() {
  if (handle != NVSHMEM_TEAM_INVALID) nvshmem_team_destroy(handle);
}

CapturedErrors::CapturedErrors() : file_(memfd_create("errors", 0)), saved_(dup(STDERR_FILENO)) {
  if (file_ < 0 || saved_ < 0) throw std::runtime_error("could not capture stderr");
  fcntl(file_, F_SETFL, O_APPEND);
  dup2(file_, STDERR_FILENO);
}

CapturedErrors::~CapturedErrors() {
  dup2(saved_, STDERR_FILENO);
  close(saved_);
  close(file_);
}

void CapturedErrors::expect_line_with(const std::string& call, const std::string& cause) const {
  std::string text;
  for (int attempt = 0; attempt < 1500; ++attempt) {
    text.resize(lseek(file_, 0, SEEK_END));
    text.resize(std::max<ssize_t>(pread(file_, text.data(), text.size(), 0), 0));
    for (size_t at = text.find(call); at < text.size(); at = text.find(call, at + 1)) {
      const size_t start = text.rfind('\n', at) + 1;
      std::string line = text.substr(start, text.find('\n', at) - start);
      if (line.erase(at - start, call.size()).find(cause) != std::string::npos) return;
    }
    usleep(2000);
  }
  fail(fmt::format("no line of stderr names {} and \"{}\": {}", call, cause, text));
}

}  // namespace conformance
