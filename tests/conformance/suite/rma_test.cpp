// Tests of puts and gets over sizes, alignments, strides and kinds of memory.
#include "suite/common.hpp"

namespace conformance {
namespace {

// Each power of two from 16 bytes up to `largest`, and its neighbours; and the smallest sizes.
std::vector<size_t> boundary_sizes(size_t largest) {
  std::vector<size_t> sizes{1, 2, 3, 4, 7, 8, 9, 47, 48, 49};
  for (size_t power = 16; power <= largest; power *= 2) {
    sizes.insert(sizes.end(), {power - 1, power, power + 1});
  }
  return sizes;
}

void add_put_and_get(Batch& batch, Form form, const Transfer& transfer) {
  add_transfer(batch, api(form, "putmem"), transfer);
  add_transfer(batch, api(form, "getmem_nbi"), transfer);
}

// The most that one pass of an unrolled copy is likely to take: 64 bytes a thread, twice over.
size_t unrolled_bytes(Form form) {
  return form == Form::kBlock ? 32 * kKiB : form == Form::kThread ? 512 : 4 * kKiB;
}

enum class Sizes { kTwo, kAll };

void sweep_misalignments(Sizes how_many) {
  const bool every_size = how_many == Sizes::kAll;
  Batch batch;
  for (const Form form : forms()) {
    const std::vector<size_t> sizes = boundary_sizes(every_size ? unrolled_bytes(form) : 512);
    for (size_t pair = 0; pair < 256; ++pair) {
      for (size_t i = 0; i < (every_size ? sizes.size() : 2); ++i) {
        const size_t count = sizes[(pair * 3 + i * (every_size ? 1 : 13)) % sizes.size()];
        add_put_and_get(batch, form, {count, pair / 16, pair % 16});
      }
    }
  }
  batch.run();
}

TEST(Rma, EveryPairOfMisalignments) { sweep_misalignments(Sizes::kTwo); }
TEST(FullRma, EveryPairOfMisalignmentsAtEverySize) { sweep_misalignments(Sizes::kAll); }

TEST(Rma, SizesAroundEachBoundary) {
  constexpr size_t kShifts[][2] = {{0, 0}, {3, 3}, {0, 8}, {4, 0}, {0, 2}, {5, 0}};
  Batch batch;
  for (const Form form : forms()) {
    for (const size_t count : boundary_sizes(unrolled_bytes(form))) {
      for (const auto& shift : kShifts) add_put_and_get(batch, form, {count, shift[0], shift[1]});
    }
  }
  batch.run();
}

TEST(Rma, WordsAtEveryPlaceInACacheLine) {
  Batch batch;
  for (const Form form : forms()) {
    for (size_t shift = 0; shift < 128; shift += 4) {
      add_put_and_get(batch, form, {2500 + shift, shift * 5 % 128 / 8 * 8, shift});
      add_put_and_get(batch, form, {2500 + shift, shift, 0});
    }
  }
  batch.run();
}

void transfer_large(size_t bytes) {
  Batch batch;
  for (const Form form : forms()) {
    const size_t count = form == Form::kThread ? bytes / 16 : bytes;
    add_put_and_get(batch, form, {count + 5, 1, 1});
    add_put_and_get(batch, form, {.count = count, .source_shift = 4, .local = Space::kPrivate});
  }
  batch.run();
}

TEST(Rma, Large) { transfer_large(600 * kKiB); }
TEST(FullRma, Larger) { transfer_large(40 * kMiB); }

TEST(Rma, SizedUnitsAtAnyAddress) {
  Batch batch;
  for (const Form form : forms()) {
    for (const char* stem : {"put16", "get32", "put64", "get128", "put128_signal"}) {
      for (const size_t shift : {1, 2, 4, 8})
        add_transfer(batch, api(form, stem), {9, shift, 16 - shift});
    }
  }
  batch.run();
}

constexpr const char* kRmaStems[] = {"putmem",     "getmem",           "putmem_nbi",
                                     "getmem_nbi", "putmem_signal",    "int_iput",
                                     "int_iget",   "putmem_signal_nbi"};

void add_each_kind(Batch& batch, Form form, const Transfer& transfer) {
  for (const char* stem : kRmaStems) add_transfer(batch, api(form, stem), transfer);
}

TEST(Rma, ZeroLengthMovesNothingAndStillSignals) {
  Batch batch;
  for (const Form form : forms())
    add_each_kind(batch, form, {.count = 0, .checks_on_return = true});
  batch.run();
}

TEST(Rma, EveryTargetIncludingOneself) {
  Batch batch;
  for (const Form form : forms()) {
    for (int distance = 0; distance < pe_count(); distance += 1 + distance / 8 * 4) {
      const Transfer transfer{
          .count = 70, .dest_stride = 2, .distance = distance, .checks_on_return = true};
      add_each_kind(batch, form, transfer);
      add_transfer(batch, api(form, "uint64_p"), transfer);
      add_transfer(batch, api(form, "uint64_g"), transfer);
    }
  }
  batch.run();
}

TEST(Rma, PrivateLocalOperands) {
  Batch batch;
  for (const Form form : forms()) {
    for (const Space space : {Space::kPrivate, Space::kPageable}) {
      if (space == Space::kPageable && form != Form::kHost) continue;
      for (const size_t count : {1, 8, 100, 2100}) {
        add_each_kind(
            batch, form,
            {.count = count, .source_stride = 2, .local = space, .checks_on_return = true});
      }
    }
  }
  batch.run();
}

TEST(Rma, OperandsInSharedAndLocalMemory) {
  NEEDS_GPU();
  Batch batch;
  for (const char* stem :
       {"putmem_from_shared", "getmem_to_shared", "putmem_from_local", "getmem_to_local"}) {
    for (const size_t count : boundary_sizes(128)) {
      for (const size_t shift : {0, 4, 7}) {
        add_transfer(batch, api(Form::kBlock, stem),
                     {.count = count, .source_shift = shift, .local = Space::kPrivate});
      }
    }
  }
  batch.run();
}

TEST(Rma, RegisteredBuffers) {
  constexpr size_t kBytes = 64 * kKiB;
  const Symmetric receive_buffer = allocate_symmetric(kBytes);
  auto* local = static_cast<char*>(platform::allocate(2 * kBytes));
  write_bytes(local, noise(my_pe(), kBytes));
  EXPECT_EQ(nvshmemx_buffer_register(local, kBytes), 0);
  EXPECT_EQ(nvshmemx_buffer_register(local + kBytes, kBytes), 0);
  nvshmem_putmem_nbi(receive_buffer.get(), local, kBytes, peer(1));
  nvshmem_barrier_all();
  nvshmem_getmem(local + kBytes, receive_buffer.get(), kBytes, peer(-1));
  EXPECT_TRUE(read_bytes(local + kBytes, kBytes) == noise(peer(-2), kBytes));

  const CapturedErrors errors;
  EXPECT_EQ(nvshmemx_buffer_unregister(local), 0);
  EXPECT_NE(nvshmemx_buffer_unregister(local), 0) << "a buffer was unregistered twice";
  nvshmemx_buffer_unregister_all();
  EXPECT_NE(nvshmemx_buffer_unregister(local + kBytes), 0) << "unregister_all left a buffer";
  platform::release(local);
}

TEST(Rma, Strides) {
  constexpr size_t kStrides[][2] = {{1, 1}, {1, 2}, {2, 1}, {3, 7}, {33, 4}};
  Batch batch;
  for (const Form form : forms()) {
    for (const char* stem : {"iput8", "iget16", "int_iput", "int_iget", "double_iput", "iget128"}) {
      for (const auto& stride : kStrides) {
        for (const size_t count : {1, 2, form == Form::kBlock ? 300 : 37}) {
          add_transfer(batch, api(form, stem),
                       {.count = count, .dest_stride = stride[0], .source_stride = stride[1]});
        }
      }
    }
  }
  batch.run();
}

TEST(Rma, BlocksOfAnyShape) {
  NEEDS_GPU();
  Batch batch;
  for (const Shape shape : kOddShapes) {
    batch.setting.block = shape;
    for (const Form form : {Form::kWarp, Form::kBlock}) {
      add_each_kind(batch, form, {.count = 5, .dest_stride = 2, .checks_on_return = true});
      add_each_kind(batch, form, {.count = 1237, .source_shift = 4, .checks_on_return = true});
      add_put_and_get(batch, form, {20003, 3, 3});
    }
  }
  batch.run();
}

TEST(Rma, OnTheNullStream) {
  Batch batch;
  batch.setting.stream = kNullStream;
  add_each_kind(batch, Form::kStream, {.count = 300, .dest_stride = 2, .checks_on_return = true});
  batch.run();
}

// One buffer is the source on PE 0 and the dest on the last PE. Only four short ranges are checked.
TEST(FullRma, PastFourGiB) {
  if (pe_count() != 2) GTEST_SKIP() << "this takes 4 GiB a PE, so it runs on two";
  constexpr size_t kBytes = (size_t{4} << 30) + 4099;
  constexpr size_t kMark = 64;
  const Symmetric memory(static_cast<unsigned char*>(nvshmem_malloc(kBytes + kMark)), nvshmem_free);
  if (memory == nullptr) GTEST_SKIP() << "there is not enough memory";
  const Buffer all = absolute(memory.get());
  const size_t marks[] = {0, (size_t{1} << 31) - 9, (size_t{1} << 32) - 9, kBytes - kMark};
  uint64_t seed = 0;
  for (const Form form : forms()) {
    if (form == Form::kThread || form == Form::kWarp) continue;  // They would take minutes.
    for (const std::string stem : {"putmem", "getmem", "broadcastmem"}) {
      ++seed;
      for (const size_t at : marks) write_bytes(&memory[at], noise(mix(seed, at, my_pe()), kMark));
      write_bytes(&memory[kBytes], noise(my_pe(), kMark));
      Batch batch;
      batch.setting.block = {1024};
      batch.begin(api(form, stem), "past 4 GiB");
      if (my_pe() != (stem == "putmem" ? 1 : 0) || stem == "broadcastmem") {
        batch.call(api(form, stem),
                   {.dest = all, .source = all, .count = kBytes, .pe = stem == "putmem" ? 1 : 0});
      }
      batch.run();
      for (const size_t at : marks) {
        EXPECT_EQ(read_bytes(&memory[at], kMark), noise(mix(seed, at, 0), kMark))
            << describe(api(form, stem)) << " at " << at;
      }
      EXPECT_EQ(read_bytes(&memory[kBytes], kMark), noise(my_pe(), kMark));
    }
  }
}

}  // namespace
}  // namespace conformance
