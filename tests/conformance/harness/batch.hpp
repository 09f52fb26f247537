// A batch runs many test cases between one pair of barriers. Each case lays out buffers, says what
// they hold before and after, and lists this PE's steps. All other bytes, including the guard bytes
// around each buffer, are random and must not change.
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

  // Starts a case, and gives it a seed that all PEs share. If the batch is full, it runs first.
  uint64_t begin(const Function& subject, const std::string& detail);

  // A new buffer, which starts `shift` bytes past a 128-byte boundary.
  Buffer buffer(Space space, size_t bytes, size_t shift = 0);
  Buffer holding(Space space, const Bytes& bytes, size_t shift = 0);

  // Gives memory its first contents. The steps must leave them, unless expect() names other
  // contents or ignore() allows any.
  void set(Buffer where, const Bytes& bytes);
  void expect(Buffer where, const Bytes& bytes);
  void ignore(Buffer where, size_t bytes);

  // Adds a step that must return `result`, or anything if that is empty. Gives the step's number.
  size_t call(const Function& function, const Plan& plan, std::optional<uint64_t> result = 0);
  void delay(Form form, uint64_t microseconds);

  // These add a step that writes or checks memory with plain stores or loads. For a device form the
  // step runs inside the kernel, and does not synchronise the warp or block.
  void overwrite(Form form, Buffer where, const Bytes& bytes);
  void expect_now(Form form, Buffer where, const Bytes& bytes);

  // Calls `check` after the steps have run. It may use result(), contents() and address(), and
  // returns what is wrong, or an empty string.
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
    size_t case_index;
  };
  struct Planned {
    Plan plan;
    std::optional<uint64_t> result;
    size_t case_index;
  };

  Image& image(Space space) { return images_.at(static_cast<size_t>(space)); }
  void add_copy_or_delay(Form form, int action, const Plan& plan);
  void quiet_streams_and_kernels();
  void compare(Space space);
  void report(size_t case_index, const std::string& what);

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
