// Lays out the buffers of a batch, runs its steps and compares all memory.
#include "harness/batch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <exception>

namespace conformance {
namespace {

constexpr size_t kGuardBytes = 64;
constexpr size_t kBufferAlignment = 128;
constexpr size_t kFullBatchBytes = size_t{512} << 10;
constexpr int kMaxReports = 8;

}  // namespace

Batch::~Batch() {
  if (!cases_.empty() && std::uncaught_exceptions() == 0) fail("a batch was never run");
}

uint64_t Batch::begin(const Function& subject, const std::string& detail) {
  if (image(Space::kSymmetric).before.size() >= kFullBatchBytes) run();
  cases_.push_back({&subject, detail, setting.block});
  return mix(++cases_begun_, 0);
}

Buffer Batch::buffer(Space space, size_t bytes, size_t shift) {
  Image& memory = image(space);
  const size_t used = memory.before.size();
  const size_t start =
      (used + kGuardBytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment + shift;
  memory.before.resize(start + bytes + kGuardBytes);
  fill_with_noise(&memory.before[used], memory.before.size() - used,
                  mix(cases_begun_, my_pe(), buffers_.size()));
  memory.after.insert(memory.after.end(), memory.before.begin() + used, memory.before.end());
  buffers_.push_back({{space, start}, bytes, cases_.size() - 1});
  return {space, start};
}

Buffer Batch::holding(Space space, const Bytes& bytes, size_t shift) {
  const Buffer where = buffer(space, bytes.size(), shift);
  set(where, bytes);
  return where;
}

void Batch::set(Buffer where, const Bytes& bytes) {
  std::copy(bytes.begin(), bytes.end(), image(where.space).before.begin() + where.offset);
  expect(where, bytes);
}

void Batch::expect(Buffer where, const Bytes& bytes) {
  std::copy(bytes.begin(), bytes.end(), image(where.space).after.begin() + where.offset);
}

void Batch::ignore(Buffer where, size_t bytes) {
  ignored_.push_back({where, bytes, cases_.size() - 1});
}

size_t Batch::call(const Function& function, const Plan& plan, std::optional<uint64_t> result) {
  tasks_.push_back(
      {&function, {{}, function.index, function.form, setting.repetition, 0}, setting});
  plans_.push_back({plan, result, cases_.size() - 1});
  return tasks_.size() - 1;
}

void Batch::add_copy_or_delay(Form form, int action, const Plan& plan) {
  // One thread would take too long over a copy, so its whole block does it.
  if (form == Form::kThread || form == Form::kWarpgroup) form = Form::kBlock;
  tasks_.push_back({nullptr, {{}, action, form, {}, 0}, setting});
  plans_.push_back({plan, std::nullopt, cases_.size() - 1});
}

void Batch::delay(Form form, uint64_t microseconds) {
  add_copy_or_delay(form, kDelay, {.value = microseconds});
}

void Batch::overwrite(Form form, Buffer where, const Bytes& bytes) {
  if (bytes.empty()) return;
  const Buffer staged = holding(Space::kPrivate, bytes);
  add_copy_or_delay(form, kCopy, {.dest = where, .source = staged, .count = bytes.size()});
  expect(where, bytes);
}

void Batch::expect_now(Form form, Buffer where, const Bytes& bytes) {
  if (bytes.empty()) return;
  const Buffer snapshot = buffer(Space::kPrivate, bytes.size());
  add_copy_or_delay(form, kCopy, {.dest = snapshot, .source = where, .count = bytes.size()});
  expect(snapshot, bytes);
  expect(where, bytes);
}

void Batch::afterwards(std::function<std::string()> check) {
  checks_.emplace_back(cases_.size() - 1, std::move(check));
}

Bytes Batch::contents(Buffer where, size_t bytes) const {
  return read_bytes(address(where), bytes);
}

void* Batch::address(Buffer where) const {
  if (where.space == Space::kAbsolute) return reinterpret_cast<void*>(where.offset);
  return images_.at(static_cast<size_t>(where.space)).memory + where.offset;
}

// A host barrier completes only what the host issued, so streams and kernels need their own quiet.
void Batch::quiet_streams_and_kernels() {
  std::array<std::array<bool, kStreams>, 2> used{};
  for (const Task& task : tasks_) {
    if (task.function == nullptr || task.step.form == Form::kHost) continue;
    used[on_device(task.step.form)][task.setting.stream] = true;
  }
  const Setting kept = setting;
  for (int stream = 0; stream < kStreams; ++stream) {
    setting = {.stream = stream};
    if (used[0][stream]) call(api(Form::kStream, "quiet"), {});
    if (used[1][stream]) call(api(Form::kThread, "quiet"), {});
  }
  setting = kept;
}

void Batch::run() {
  if (cases_.empty()) return;
  quiet_streams_and_kernels();
  const Symmetric symmetric = allocate_symmetric(image(Space::kSymmetric).before.size() + 1);
  const Symmetric local(
      static_cast<unsigned char*>(platform::allocate(image(Space::kPrivate).before.size() + 1)),
      platform::release);
  image(Space::kSymmetric).memory = symmetric.get();
  image(Space::kPrivate).memory = local.get();
  image(Space::kPageable).memory = image(Space::kPageable).before.data();
  write_bytes(symmetric.get(), image(Space::kSymmetric).before);
  write_bytes(local.get(), image(Space::kPrivate).before);
  for (size_t i = 0; i < tasks_.size(); ++i) {
    const Plan& p = plans_[i].plan;
    tasks_[i].step.call = {p.team,
                           address(p.dest),
                           address(p.source),
                           p.dest_stride,
                           p.source_stride,
                           p.count,
                           address(p.indices),
                           address(p.mask),
                           address(p.signal),
                           p.cmp,
                           p.compare,
                           p.value,
                           p.op,
                           p.pe,
                           p.other_team,
                           p.qp};
  }

  nvshmem_barrier_all();
  platform::execute(tasks_);
  nvshmem_barrier_all();

  for (size_t i = 0; i < tasks_.size(); ++i) {
    if (const auto wanted = plans_[i].result; wanted && *wanted != result(i)) {
      report(plans_[i].case_index, fmt::format("{} returned {:#x}, not {:#x}",
                                               tasks_[i].function->name, result(i), *wanted));
    }
  }
  for (const Space space : {Space::kSymmetric, Space::kPrivate, Space::kPageable}) compare(space);
  for (const auto& [case_index, check] : checks_) {
    if (const std::string wrong = check(); !wrong.empty()) report(case_index, wrong);
  }

  for (Image& memory : images_) memory.before.clear(), memory.after.clear();
  cases_.clear(), buffers_.clear(), ignored_.clear();
  tasks_.clear(), plans_.clear(), checks_.clear();
}

void Batch::compare(Space space) {
  Image& memory = image(space);
  Bytes& actual = memory.before;
  if (actual.empty()) return;
  if (space != Space::kPageable) platform::copy(actual.data(), memory.memory, actual.size());
  for (const Extent& any : ignored_) {
    if (any.start.space != space) continue;
    std::copy_n(&actual[any.start.offset], any.bytes, &memory.after[any.start.offset]);
  }
  if (actual == memory.after) return;

  constexpr const char* kSpaces[] = {"symmetric", "private", "pageable"};
  size_t from = 0;
  for (const Extent& extent : buffers_) {
    if (extent.start.space != space) continue;
    const size_t to = extent.start.offset + extent.bytes + kGuardBytes;
    const size_t at =
        std::mismatch(&actual[from], actual.data() + to, &memory.after[from]).first - actual.data();
    from = to;
    if (at == to) continue;
    report(extent.case_index, fmt::format("byte {} of a {} buffer of {} bytes is {:#x}, not {:#x}",
                                          static_cast<ptrdiff_t>(at - extent.start.offset),
                                          kSpaces[static_cast<size_t>(space)], extent.bytes,
                                          actual[at], memory.after[at]));
  }
}

void Batch::report(size_t case_index, const std::string& what) {
  if (++failures_ > kMaxReports) return;
  const Case& failed = cases_[case_index];
  std::string where = fmt::format("{}, {}", describe(*failed.subject), failed.detail);
  if (on_device(failed.subject->form)) {
    where += fmt::format(", block {}x{}x{}", failed.block.x, failed.block.y, failed.block.z);
  }
  fail(fmt::format("{}: {}", where, what));
}

}  // namespace conformance
