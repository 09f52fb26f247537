// Tests the check for free memory, on a fake /proc and /sys.
#include "backing/memory_limits.hpp"

#include <sys/sysinfo.h>

#include <filesystem>
#include <fstream>
#include <isomem/testing/thread_job.hpp>

#include "test_heap.hpp"

namespace isomem::heap {
namespace {

// A folder that stands in for a machine's /proc and /sys.
class Limits : public ::testing::Test {
 protected:
  Limits() {
    EXPECT_NE(mkdtemp(root_.data()), nullptr);
    write("proc/meminfo", "MemTotal: 99999999 kB\nMemFree:  1 kB\nMemAvailable:    8388608 kB\n");
    write("proc/sys/kernel/random/boot_id", "first machine\n");
  }
  ~Limits() override {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
  }

  void write(const std::string& name, const std::string& text) {
    const std::filesystem::path path = root_ + "/" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }

  // Checks that each PE can allocate a little less than `bytes`, but not `bytes`.
  static void expect_room(const MemoryLimits& limits, uint64_t bytes,
                          const std::vector<std::string>& phrases) {
    EXPECT_NO_THROW(limits.require_free_memory(bytes / 100 * 95));
    expect_error(failure_of([&] { limits.require_free_memory(bytes); }), ISOMEM_ERROR_OUT_OF_MEMORY,
                 phrases);
  }

  std::string root_ = ::testing::TempDir() + "isomem-limits-XXXXXX";
};

TEST_F(Limits, CountsThePesOfThisMachineOnly) {
  MemoryLimits here(root_);
  expect_room(here, 8 * kGiB, {"this machine has"});
  write("proc/sys/kernel/random/boot_id", "second machine\n");
  const MemoryLimits there(root_);
  here.share({here.ids(), there.ids(), here.ids(), there.ids(), there.ids()});
  expect_room(here, 4 * kGiB, {"2 PEs each need 4294967296 bytes"});
}

TEST_F(Limits, ChecksEveryVersion2AncestorAndWhoSharesIt) {
  write("sys/fs/cgroup/job/memory.max", std::to_string(4 * kGiB) + "\n");
  write("sys/fs/cgroup/job/memory.current", std::to_string(3 * kGiB) + "\n");
  write("sys/fs/cgroup/job/memory.stat",
        "anon 5\nshmem 999999999\ninactive_file 805306368\nactive_file 268435456\n");
  write("sys/fs/cgroup/job/task/memory.max", "max\n");
  write("sys/fs/cgroup/other:1/memory.max", std::to_string(kGiB) + "\n");

  write("proc/self/cgroup", "0::/job/task\n");
  MemoryLimits inside(root_);
  write("proc/self/cgroup", "0::/other:1\n");
  MemoryLimits outside(root_);
  for (MemoryLimits* limits : {&inside, &outside}) {
    limits->share({inside.ids(), inside.ids(), outside.ids()});
  }
  expect_room(inside, kGiB, {"/sys/fs/cgroup/job has", "2 PEs"});
  expect_room(outside, kGiB, {"/sys/fs/cgroup/other:1 has", "1 PE"});
}

TEST_F(Limits, FindsAVersion1LimitAtAContainersMount) {
  write("proc/self/cgroup", "junk\n5:cpu,cpuacct:/x\n4:blkio,memory:/docker/abc\n0::/\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", std::to_string(2 * kGiB) + "\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", std::to_string(2 * kGiB) + "\n");
  write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 1073741824\n");
  expect_room(MemoryLimits(root_), kGiB, {"/sys/fs/cgroup/memory has"});

  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  expect_room(MemoryLimits(root_), 8 * kGiB, {"this machine has"});
}

TEST_F(Limits, AllowsAnythingWhereNothingCanBeRead) {
  EXPECT_NO_THROW(MemoryLimits(root_ + "/missing").require_free_memory(1000 * kGiB));
}

TEST(Heap, RefusesMoreThanTheMachineHasBeforeTakingAny) {
  struct sysinfo machine {};
  ASSERT_EQ(sysinfo(&machine), 0);
  const uint64_t bytes = round_up(uint64_t{machine.totalram} * machine.mem_unit, kPageBytes);
  // If the check were broken, the rest of this test would fill the machine.
  ASSERT_THROW(MemoryLimits().require_free_memory(bytes), support::Error);
  testing::ThreadJob(2).run([&](const isomem_job& job) {
    TestHeap heap(job, {.max_bytes = bytes});
    expect_error(
        failure_of([&] { heap.allocate(bytes); }), ISOMEM_ERROR_OUT_OF_MEMORY,
        {fmt::format("cannot allocate {} bytes", bytes), "of memory free", "2 PEs each need"});
    heap.expect_shared(heap.world, heap.offset(heap.allocate(8)));
  });
}

}  // namespace
}  // namespace isomem::heap
