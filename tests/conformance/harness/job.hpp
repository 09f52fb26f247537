// This PE's place in the job, and teams as plain lists.
#pragma once

#include <nvshmem.h>

#include <memory>
#include <string>
#include <vector>

#include "harness/values.hpp"

namespace conformance {

int my_pe();
int pe_count();

// (my_pe() + distance) mod pe_count(). The distance may be negative.
int peer(int distance);

// Marks the running test as failed, and returns, because the other PEs still wait for this one.
void fail(const std::string& message);

using Symmetric = std::unique_ptr<unsigned char[], void (*)(void*)>;

// Collective. Throws on every PE if there is no room.
Symmetric allocate_symmetric(size_t bytes);

Bytes read_bytes(const void* from, size_t bytes);
void write_bytes(void* to, const Bytes& bytes);

// An allgather made of puts, gets and barriers, so that it does not rely on what it tests.
Bytes from_all_pes(const Bytes& mine);

// Collective: the handles of new queue pairs. Throws on every PE if there are none.
std::vector<int> create_qps(int count);

// One of three queue pairs that the first call creates, so that call is collective.
int some_qp(uint64_t choice);

struct Team {
  std::string name;
  nvshmem_team_t handle = NVSHMEM_TEAM_INVALID;
  std::vector<int> members;  // World ranks.

  int size() const { return static_cast<int>(members.size()); }
  int rank_of(int pe) const;  // -1 for a non-member.
  int rank() const { return rank_of(my_pe()); }
};

Team world_team();

// A built-in team, whose members only the library knows.
Team built_in_team(const std::string& name, nvshmem_team_t handle);

// A strided split, with the members that it ought to have. Collective over the parent; for a PE
// outside the parent it does nothing.
class SplitTeam : public Team {
 public:
  SplitTeam(const Team& parent, int start, int stride, int count);
  SplitTeam(const SplitTeam&) = delete;
  SplitTeam& operator=(const SplitTeam&) = delete;
  ~SplitTeam();
};

// Captures what the process writes to stderr while this object lives.
class CapturedErrors {
 public:
  CapturedErrors();
  CapturedErrors(const CapturedErrors&) = delete;
  CapturedErrors& operator=(const CapturedErrors&) = delete;
  ~CapturedErrors();

  // Fails the test unless some line has both texts. It waits a little, since a kernel's message
  // is printed by another thread.
  void expect_line_with(const std::string& call, const std::string& cause) const;

 private:
  int file_;
  int saved_;
};

}  // namespace conformance
