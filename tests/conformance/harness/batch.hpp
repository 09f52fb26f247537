// Many cases that share one pair of barriers. Each case lays out buffers, says what they hold
// before and after, and lists this PE's steps. Every other byte, the guards round each buffer
// included, is noise that must not change.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>

#include "harness/api.hpp"
#include "harness/job.hpp"
#include "harness/platform.hpp"

namespace conformance {

// Private memory is device memory in the GPU program. Only the host form can use pageable memory.
// An absolute buffer is an address that the batch does not manage.
enum class Space : uint8_t { kSymmetric, kPrivate, kPageable, kAbsolute };

// Where a caller of that form would keep masks, indices and results.
inline Space local_space(Form form) {
  return form == Form::kHost ? Space::kPageable : Space::kPrivate;
}

struct Buffer {
  Space space = Space::kAbsolute;
  size_t offset = 0;

  Buffer operator+(size_t bytes) const { return {space, offset + bytes}; }
};

inline Buffer absolute(const void* address) {
  return {Space::kAbsolute, reinterpret_cast<size_t>(address)};
}

using Plan = Arguments<Buffer>;

// All PEs must begin the same cases, and ask for symmetric buffers of the same sizes.
class Batch {
 public:
  Batch() = default;
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch();

  // Starts a case, and gives it a seed that all PEs share. Earlier cases may run now.
  uint64_t begin(const Function& subject, const std::string& detail);

  // Starts `shift` bytes past a 128-byte boundary.
  Buffer buffer(Space space, size_t bytes, size_t shift = 0);
  Buffer holding(Space space, const Bytes& bytes, size_t shift = 0);

  void set(Buffer where, const Bytes& bytes);     // Before the steps, and after unless...
  void expect(Buffer where, const Bytes& bytes);  // ...they are to leave this,
  void ignore(Buffer where, size_t bytes);        // or anything.

  // Gives the step's number. With no `result`, anything may be returned.
  size_t call(const Function& function, const Plan& plan, std::optional<uint64_t> result = 0);
  void delay(Form form, uint64_t microseconds);

  // These two use plain loads and stores at this point in the steps: for a device form, inside the
  // kernel, and for a warp or block with no synchronisation of their own.
  void overwrite(Form form, Buffer where, const Bytes& bytes);
  void expect_now(Form form, Buffer where, const Bytes& bytes);

  // Calls `check` after the steps, when the next three can be used. It returns what is wrong, or
  // "".
  void afterwards(std::function<std::string()> check);
  uint64_t result(size_t step) const { return tasks_[step].step.result; }
  Bytes contents(Buffer where, size_t bytes) const;
  void* address(Buffer where) const;

  // Collective.
  void run();

  Setting setting;  // For the steps that follow.

 private:
  struct Image {
    Bytes before;
    Bytes after;
    unsigned char* memory = nullptr;
  };
  struct Case {
    const Function* subject;
    std::string detail;
    Shape block;
  };
  struct Extent {
    Buffer start;
    size_t bytes;
    size_t owner;
  };
  struct Planned {
    Plan plan;
    std::optional<uint64_t> result;
    size_t owner;
  };

  Image& image(Space space) { return images_.at(static_cast<size_t>(space)); }
  void add_helper(Form form, int action, const Plan& plan);
  void complete_all_sides();
  void compare(Space space);
  void report(size_t owner, const std::string& what);

  std::array<Image, 3> images_;
  std::vector<Case> cases_;
  std::vector<Extent> buffers_;
  std::vector<Extent> ignored_;
  std::vector<Task> tasks_;
  std::vector<Planned> plans_;
  std::vector<std::pair<size_t, std::function<std::string()>>> checks_;
  uint64_t cases_begun_ = 0;
  int failures_ = 0;
};

}  // namespace conformance
