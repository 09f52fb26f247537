// isomem.hpp on a host heap. Every PE runs every test.
#include <gtest/gtest.h>

#include <algorithm>
#include <complex>
#include <functional>
#include <string>

#include "elements.hpp"

namespace isomem::tests {
namespace {

constexpr nvshmem_team_t kWorld = NVSHMEM_TEAM_WORLD;

class Cpp : public testing::Test {
 protected:
  // The library's reports come here, rather than go to stderr.
  void SetUp() override {
    const auto note = [](void* text, const char*, int, const char* message) {
      *static_cast<std::string*>(text) = message;
    };
    isomem_set_error_handler(note, &reported);
  }
  void TearDown() override { isomem_set_error_handler(nullptr, nullptr); }

  template <class T, class Expected>
  static void expect_each(const T* elements, size_t count, Expected expected, int line) {
    size_t at = 0;
    while (at < count && elements[at] == expected(at)) ++at;
    EXPECT_EQ(at, count) << "elements of " << sizeof(T) << " bytes, at line " << line;
  }
#define EXPECT_EACH(elements, count, value) \
  expect_each(                              \
      elements, count, [&]([[maybe_unused]] size_t at) { return value; }, __LINE__)

  template <class On>
  void transfer_and_move(On on);
  template <class T, class On>
  void reduce_own(On on, size_t count);
  template <class T, class Operator, class Reference>
  void reduce_built_in(Operator op, Reference reference);

  const int me = nvshmem_my_pe();
  const int pes = nvshmem_n_pes();
  const int next = (me + 1) % pes;
  const int previous = (me + pes - 1) % pes;
  std::string reported;
};

static_assert(!std::is_copy_constructible_v<SymmetricArray<int>>);
static_assert(std::is_trivially_copyable_v<SymmetricView<int>>);
static_assert(std::is_convertible_v<SymmetricArray<int>&, SymmetricView<int>>);
static_assert(std::is_convertible_v<SymmetricArray<int>&, SymmetricView<const int>>);
static_assert(!std::is_convertible_v<const SymmetricArray<int>&, SymmetricView<int>>);
static_assert(!std::is_convertible_v<SymmetricArray<int>, SymmetricView<const int>>);

TEST_F(Cpp, ArraysMoveAndFreeTheirBlockOnce) {
  SymmetricArray<int> first(1000);
  const int* const block = first.data();
  std::fill(first.begin(), first.end(), 7);
  SymmetricArray<int> second = std::move(first);
  EXPECT_TRUE(first.empty());  // NOLINT(bugprone-use-after-move)
  SymmetricArray<int>& same = second;
  second = std::move(same);
  EXPECT_EQ(second.data(), block);
  EXPECT_EQ(second.view().subview(990, 10).end(), second.end());
  EXPECT_EQ(second.view().data_on(me), block);

  second = SymmetricArray<int>(0);
  const auto third = SymmetricArray<int>::zeroed(1000);
  EXPECT_EQ(third.data(), block);
  EXPECT_EACH(third.data(), 1000, 0);
  EXPECT_EQ(reported, "");
}

TEST_F(Cpp, AnArrayOfAnEarlierJobFreesNothing) {
  SymmetricArray<int> stale(1);
  nvshmem_finalize();
  nvshmem_init();
  // One of these is likely to have the stale array's address. If none has, a free reports an error.
  const SymmetricArray<int> live[] = {SymmetricArray<int>(1), SymmetricArray<int>(1)};
  stale.reset();
  EXPECT_GT(SymmetricArray<int>(1).data(), live[1].data());
  EXPECT_EQ(reported, "");
}

TEST_F(Cpp, ArraysAreAlignedAsTheirElements) {
  const SymmetricArray<char> odd(1);
  const SymmetricArray<Words<char, 1, 256>> usual(1);
  const SymmetricArray<Words<char, 1, 4096>> paged(3);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(usual.data()) % 256, 0U);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(paged.data()) % 4096, 0U);
}

TEST_F(Cpp, ExhaustionThrowsAndTheJobGoesOn) {
  // The second size would wrap to 8 bytes.
  for (const size_t count : {size_t{1} << 50, (size_t{1} << 61) + 1}) {
    try {
      const SymmetricArray<double> array(count);
      ADD_FAILURE() << "it gave " << count;
    } catch (const std::bad_alloc& error) {
      EXPECT_NE(std::string(error.what()).find(std::to_string(count) + " elements of 8 bytes"),
                std::string::npos);
    }
  }
  EXPECT_NE(reported, "");
  EXPECT_EQ(SymmetricArray<double>(5).size(), 5U);
}

template <class On>
void Cpp::transfer_and_move(On on) {
  using T = ThreeBytes;
  constexpr size_t kCount = 37;
  const int root = pes - 1;
  SymmetricArray<T> source_array(kCount * pes);
  auto dest_array = SymmetricArray<T>::zeroed(kCount * (pes + 6));
  auto signal = SymmetricArray<uint64_t>::zeroed(1);
  const T* const source = source_array.data();
  T* const dest = dest_array.data();
  contribute(source_array.data(), source_array.size(), me);
  sync(on, kWorld);

  put_signal(on, dest, source, kCount, signal.data(), 1, NVSHMEM_SIGNAL_ADD, next);
  put_signal_nbi(on, dest + kCount, source, kCount, signal.data(), 2, NVSHMEM_SIGNAL_ADD, next);
  nvshmem_signal_wait_until(signal.data(), NVSHMEM_CMP_EQ, 3);
  EXPECT_EACH(dest, 2 * kCount, contribution<T>(previous, at % kCount));
  put(on, dest + 2 * kCount, source, kCount, next);
  put_nbi(on, dest + 3 * kCount, source, kCount, next);
  get(on, dest + 4 * kCount, source, kCount, next);
  get_nbi(on, dest + 5 * kCount, source, kCount, next);
  barrier(on, kWorld);
  EXPECT_EACH(dest + 2 * kCount, 2 * kCount, contribution<T>(previous, at % kCount));
  EXPECT_EACH(dest + 4 * kCount, 2 * kCount, contribution<T>(next, at % kCount));
  EXPECT_EACH(dest + 6 * kCount, 1, T{});

  broadcast(on, kWorld, dest, source, kCount, root);
  EXPECT_EACH(dest, kCount, contribution<T>(root, at));
  fcollect(on, kWorld, dest, source, kCount);
  EXPECT_EACH(dest, kCount * pes, contribution<T>(at / kCount, at % kCount));
  alltoall(on, kWorld, dest, source, kCount);
  EXPECT_EACH(dest, kCount * pes, contribution<T>(at / kCount, me * kCount + at % kCount));
  scatter(on, kWorld, dest, source, kCount, root);
  EXPECT_EACH(dest, kCount, contribution<T>(root, me * kCount + at));
  gather(on, kWorld, dest, source, kCount, root);
  EXPECT_EACH(dest, me == root ? kCount * pes : 0, contribution<T>(at / kCount, at % kCount));
}

TEST_F(Cpp, MovesAnyType) {
  transfer_and_move(on_host);
  transfer_and_move(on_stream(nullptr));
  EXPECT_EQ(reported, "");
}

template <class T, class Operator, class Reference>
void Cpp::reduce_built_in(Operator op, Reference reference) {
  // Negative where T can be, so that a type taken for one of the other sign shows.
  const auto given = [](int pe, size_t at) { return static_cast<T>(int(pe * 3 + at) % 7 - 3); };
  const auto expected = [&](size_t at) {
    T total = given(0, at);
    for (int pe = 1; pe < pes; ++pe) total = static_cast<T>(reference(total, given(pe, at)));
    return total;
  };
  constexpr size_t kCount = 9;
  SymmetricArray<T> source(kCount * pes);
  SymmetricArray<T> dest(kCount);
  for (size_t at = 0; at < source.size(); ++at) source[at] = given(me, at);
  reduce(on_host, kWorld, dest.data(), source.data(), kCount, op);
  EXPECT_EACH(dest.data(), kCount, expected(at));
  reducescatter(on_stream(nullptr), kWorld, dest.data(), source.data(), kCount, op);
  EXPECT_EACH(dest.data(), kCount, expected(me * kCount + at));
}

TEST_F(Cpp, ReducesWithBuiltInOperators) {
  reduce_built_in<float>(sum, std::plus());
  reduce_built_in<double>(product, std::multiplies());
  reduce_built_in<char>(minimum, [](char a, char b) { return std::min(a, b); });
  reduce_built_in<unsigned short>(maximum, [](unsigned a, unsigned b) { return std::max(a, b); });
  reduce_built_in<long long>(bit_and, std::bit_and());
  reduce_built_in<int>(bit_or, std::bit_or());
  reduce_built_in<char32_t>(bit_xor, std::bit_xor());
}

template <class T, class On>
void Cpp::reduce_own(On on, size_t count) {
  SymmetricArray<T> source(count * pes);
  SymmetricArray<T> dest(count);
  contribute(source.data(), source.size(), me);
  reducescatter(on, kWorld, dest.data(), source.data(), count, Merge());
  EXPECT_EACH(dest.data(), count, merged<T>(pes, me * count + at));
  reduce(on, kWorld, source.data(), source.data(), count, Merge());
  EXPECT_EACH(source.data(), count, merged<T>(pes, at));
}

TEST_F(Cpp, ReducesAnyElement) {
  for (const size_t count : {0, 1, 3, 64, 65, 5001}) {
    reduce_own<ThreeBytes>(on_host, count);
    reduce_own<LoosePair>(on_stream(nullptr), count);
    reduce_own<OverAligned>(on_host, count);
    reduce_own<Frozen>(on_host, count);
  }
  reduce_own<Huge>(on_host, 40);
}

int larger(int a, int b) { return std::max(a, b); }

TEST_F(Cpp, ReducesWithAnyKindOfOperator) {
  SymmetricArray<int> numbers(300);
  const auto reduced = [&](const auto& op) {
    std::fill(numbers.begin(), numbers.end(), me + 5);
    reduce(on_host, kWorld, numbers.data(), numbers.data(), numbers.size(), op);
    return numbers.data();
  };
  const int total = pes * (pes + 9) / 2;
  const int modulus = pes + 6;
  EXPECT_EACH(reduced([=](int a, int b) { return (a + b) % modulus; }), 300, total % modulus);
  EXPECT_EACH(reduced(larger), 300, pes + 4);
  EXPECT_EACH(reduced(host_only(std::function<int(int, int)>(std::plus()))), 300, total);

  SymmetricArray<std::complex<double>> turn(1);
  turn[0] = {0, 1};
  reduce(on_host, kWorld, turn.data(), turn.data(), 1, std::multiplies());
  EXPECT_LT(std::abs(turn[0] - std::pow(std::complex<double>(0, 1), pes)), 1e-12);
}

TEST_F(Cpp, OneOperatorMayBeSpeltTwice) {
  SymmetricArray<int> number(1);
  number[0] = me;
  if (me == 0) {
    reduce(on_host, kWorld, number.data(), number.data(), 1, larger);
  } else if (me == 1) {
    reduce(on_host, kWorld, number.data(), number.data(), 1,
           [](int a, int b) { return a > b ? a : b; });
  } else {
    reduce(on_host, kWorld, number.data(), number.data(), 1,
           [](auto a, auto b) { return std::max(a, b); });
  }
  EXPECT_EQ(number[0], pes - 1);
}

TEST_F(Cpp, DifferentOperatorsAndTypesAreRefused) {
  auto numbers = SymmetricArray<int>::zeroed(1);
  int* const ints = numbers.data();
  auto* const floats = reinterpret_cast<float*>(ints);
  // A team whose members have differed cannot be used again, so each case gets a new one.
  const auto expect_refused = [&](auto on_first, auto on_second) {
    nvshmem_team_t pair = NVSHMEM_TEAM_INVALID;
    ASSERT_EQ(nvshmem_team_split_strided(kWorld, 0, pes - 1, 2, nullptr, 0, &pair), 0);
    if (pair == NVSHMEM_TEAM_INVALID) return;
    reported.clear();
    EXPECT_THROW(me == 0 ? on_first(pair) : on_second(pair), Error);
    EXPECT_NE(reported.find("differ in the id of the operator's"), std::string::npos) << reported;
  };
  const auto add_ints = [=](nvshmem_team_t team) {
    reduce(on_host, team, ints, ints, 1, std::plus());
  };
  expect_refused(add_ints,
                 [=](auto team) { reduce(on_host, team, ints, ints, 1, std::multiplies()); });
  expect_refused(add_ints,
                 [=](auto team) { reduce(on_host, team, floats, floats, 1, std::plus()); });
}

TEST_F(Cpp, FailedCollectivesThrow) {
  SymmetricArray<int> numbers(8);
  const auto status_of = [](auto call) {
    try {
      call();
    } catch (const Error& error) {
      return error.status();
    }
    return 0;
  };
  int* const data = numbers.data();
  EXPECT_EQ(status_of([&] { broadcast(on_host, kWorld, data, data, 1, pes); }),
            NVSHMEMX_ERROR_INVALID_VALUE);
  EXPECT_NE(reported.find("root"), std::string::npos);
  EXPECT_EQ(status_of([&] { reduce(on_host, kWorld, data + 1, data, 4, larger); }),
            NVSHMEMX_ERROR_INVALID_VALUE);
  EXPECT_EQ(status_of([&] { reduce(on_host, kWorld, data, data, 4, device_only(Merge())); }),
            NVSHMEMX_ERROR_NOT_SUPPORTED);
  EXPECT_NE(reported.find("only for the GPU"), std::string::npos);
}

}  // namespace
}  // namespace isomem::tests

int main(int argc, char** argv) try {
  testing::InitGoogleTest(&argc, argv);
  nvshmem_init();
  const isomem::SymmetricArray<int> outlives_finalize(1);
  const int result = RUN_ALL_TESTS();
  nvshmem_finalize();
  return result;
} catch (const isomem::AllocationError& error) {
  puts(error.what());
  return 1;
}
