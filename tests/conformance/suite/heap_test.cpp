// Tests of the symmetric heap.
#include <algorithm>
#include <cstdlib>

#include "suite/common.hpp"

namespace conformance {
namespace {

// Every PE writes `bytes` at `where` on the next one.
void expect_reachable(void* where, size_t bytes, uint64_t seed) {
  nvshmem_putmem(where, noise(mix(seed, my_pe()), bytes).data(), bytes, peer(1));
  nvshmem_barrier_all();
  EXPECT_TRUE(read_bytes(where, bytes) == noise(mix(seed, peer(-1)), bytes));
}

size_t misalignment(const void* address, size_t alignment) {
  return reinterpret_cast<uintptr_t>(address) % alignment;
}

bool is_set(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && std::string(value) == "1";
}

// The PEs whose heaps this one must have mapped. A job on the model of multi-node NVLink sets
// CONFORMANCE_PES_PER_RACK to the number of consecutive ranks in each rack.
std::vector<int> mapped_pes() {
  if (is_set("NVSHMEM_DISABLE_P2P")) return {my_pe()};
  const char* per_rack = std::getenv("CONFORMANCE_PES_PER_RACK");
  if (per_rack == nullptr) return built_in_team("node", NVSHMEMX_TEAM_NODE).members;
  std::vector<int> rack;
  for (int pe = 0; pe < pe_count(); ++pe) {
    if (pe / std::stoi(per_rack) == my_pe() / std::stoi(per_rack)) rack.push_back(pe);
  }
  return rack;
}

TEST(Heap, BlocksAreAlignedReachableAndApart) {
  const size_t sizes[] = {1, 255, 256, 257, 5000, 70001};
  std::vector<Symmetric> blocks;
  for (const size_t bytes : sizes) {
    blocks.push_back(allocate_symmetric(bytes));
    EXPECT_EQ(misalignment(blocks.back().get(), 256), 0U);
    expect_reachable(blocks.back().get(), bytes, bytes);
  }
  for (size_t i = 0; i < blocks.size(); ++i) {
    EXPECT_TRUE(read_bytes(blocks[i].get(), sizes[i]) == noise(mix(sizes[i], peer(-1)), sizes[i]));
  }
}

// The other PEs make these calls only after PE 0 has, so a barrier in any of them would deadlock.
TEST(Heap, ZeroBytesAndNullDoNotSynchronise) {
  auto* turn = static_cast<uint64_t*>(nvshmem_calloc(1, sizeof(uint64_t)));
  while (my_pe() != 0 && nvshmem_uint64_g(turn, my_pe()) == 0) continue;
  EXPECT_EQ(nvshmem_malloc(0), nullptr);
  EXPECT_EQ(nvshmem_calloc(0, 8), nullptr);
  EXPECT_EQ(nvshmem_align(512, 0), nullptr);
  nvshmem_free(nullptr);
  for (int pe = 1; my_pe() == 0 && pe < nvshmem_n_pes(); ++pe) nvshmem_uint64_p(turn, 1, pe);
  nvshmem_quiet();
  nvshmem_free(turn);
}

TEST(Heap, CallocClearsUsedMemoryBeforeAnyPeerWrites) {
  constexpr size_t kBytes = 40000;
  write_bytes(allocate_symmetric(kBytes).get(), noise(1, kBytes));
  auto* block = static_cast<unsigned char*>(nvshmem_calloc(kBytes / 8, 8));
  ASSERT_NE(block, nullptr);
  nvshmem_uchar_p(block + kBytes - 1, 7, peer(1));
  nvshmem_barrier_all();
  Bytes wanted(kBytes);
  wanted.back() = 7;
  EXPECT_TRUE(read_bytes(block, kBytes) == wanted);
  nvshmem_free(block);
}

TEST(Heap, Align) {
  const Symmetric in_the_way = allocate_symmetric(300);
  for (const size_t alignment : {size_t{8}, size_t{512}, 64 * kKiB, 2 * kMiB}) {
    void* block = nvshmem_align(alignment, 100);
    ASSERT_NE(block, nullptr);
    EXPECT_EQ(misalignment(block, alignment), 0U);
    expect_reachable(block, 100, alignment);
    nvshmem_free(block);
  }
}

TEST(Heap, ReallocKeepsEachPesContents) {
  const Bytes contents = noise(my_pe(), 1000);
  auto* block = static_cast<char*>(nvshmem_realloc(nullptr, contents.size()));
  ASSERT_NE(block, nullptr);
  write_bytes(block, contents);
  std::vector<Symmetric> in_the_way;
  for (const size_t bytes : {size_t{1020}, size_t{9000}, kMiB, size_t{1008}}) {
    in_the_way.push_back(allocate_symmetric(1));
    block = static_cast<char*>(nvshmem_realloc(block, bytes));
    ASSERT_NE(block, nullptr);
    expect_reachable(block + bytes - 8, 8, bytes);
    EXPECT_EQ(read_bytes(block, contents.size()), contents) << "at " << bytes << " bytes";
  }
  {
    const CapturedErrors errors;
    EXPECT_EQ(nvshmem_realloc(block, size_t{1} << 50), nullptr);
  }
  EXPECT_EQ(read_bytes(block, contents.size()), contents) << "after a failure";
  EXPECT_EQ(nvshmem_realloc(block, 0), nullptr);
}

TEST(Heap, GrowsAndKeepsWhatItHeld) {
  constexpr size_t kMark = 4 * kKiB;
  const size_t sizes[] = {kMiB, 7 * kMiB, (platform::has_gpu() ? 150 : 20) * kMiB + 3};
  std::vector<Symmetric> blocks;
  for (const size_t bytes : sizes) {
    blocks.push_back(allocate_symmetric(bytes));
    expect_reachable(&blocks.back()[bytes - kMark], kMark, bytes);
  }
  for (size_t i = 0; i < blocks.size(); ++i) {
    EXPECT_TRUE(read_bytes(&blocks[i][sizes[i] - kMark], kMark) ==
                noise(mix(sizes[i], peer(-1)), kMark));
  }
}

TEST(Heap, FreedMemoryIsUsedAgain) {
  auto first = allocate_symmetric(kMiB);
  const void* address = first.get();
  first.reset();
  EXPECT_EQ(allocate_symmetric(kMiB).get(), address);
}

TEST(Heap, ExhaustionGivesNullEverywhereAndTheJobGoesOn) {
  {
    const CapturedErrors errors;
    EXPECT_EQ(nvshmem_malloc(size_t{1} << 50), nullptr);
    if (my_pe() == 0) errors.expect_line_with("1125899906842624", "free");
    EXPECT_EQ(nvshmem_malloc(SIZE_MAX), nullptr);
    EXPECT_EQ(nvshmem_calloc(SIZE_MAX / 2 + 2, 2), nullptr) << "the product wraps round to 2";
    EXPECT_EQ(nvshmem_align(768, 8), nullptr) << "768 is not a power of two";
  }
  expect_reachable(allocate_symmetric(64).get(), 64, 0);
}

TEST(Heap, AnObjectHasOneAddressOnAllPes) {
  if (is_set("NVSHMEM_DISABLE_CUDA_VMM")) GTEST_SKIP() << "CUDA chooses a fixed heap's address";
  const Symmetric block = allocate_symmetric(8);
  const auto address = reinterpret_cast<uint64_t>(block.get());
  EXPECT_EQ(from_all_pes(pack({address})), pack(std::vector(pe_count(), address)));
}

TEST(Heap, PointersReachJustTheSharedTeam) {
  const Team shared = built_in_team("shared", NVSHMEM_TEAM_SHARED);
  EXPECT_EQ(shared.members, mapped_pes());

  const Symmetric marks = allocate_symmetric(pe_count());
  write_bytes(marks.get(), Bytes(pe_count()));
  nvshmem_barrier_all();
  Bytes wanted(pe_count());
  for (int pe = 0; pe < pe_count(); ++pe) {
    void* mine_there = nvshmem_ptr(&marks[my_pe()], pe);
    wanted[pe] = shared.rank_of(pe) >= 0;
    EXPECT_EQ(mine_there != nullptr, wanted[pe] == 1) << "for PE " << pe;
    if (mine_there != nullptr) write_bytes(mine_there, {1});
  }
  nvshmem_barrier_all();
  EXPECT_EQ(read_bytes(marks.get(), wanted.size()), wanted);
  EXPECT_EQ(nvshmem_ptr(marks.get(), my_pe()), marks.get());
  EXPECT_EQ(nvshmem_ptr(wanted.data(), my_pe()), nullptr);
}

}  // namespace
}  // namespace conformance
