// Makes tile calls on the CPU, with a thread for each lane of a group. The PEs are those of the
// team component's tests.
#pragma once

#include <gtest/gtest.h>

#include <barrier>
#include <isomem/core/tile/reduce.hpp>
#include <isomem/core/tile/transfer.hpp>

#include "../../components/team/tests/machine.hpp"
#include "../nvlink/model/multimem.hpp"
#include "cases.hpp"

namespace isomem::tiles {

using team::test::Description;
using team::test::Machine;
using team::test::one_node;
using team::test::Pe;

struct ThreadGroup {
  static constexpr uint32_t kWidth = 1;
  std::barrier<>* barrier_of_lanes;
  core::Lanes lanes;

  uint32_t rank() const { return lanes.rank; }
  uint32_t size() const { return lanes.size; }
  void sync() const { barrier_of_lanes->arrive_and_wait(); }
};

template <class T>
struct Conversion {
  using Type = T;
  static float widen(T value) { return core::Arithmetic<T>::widen(value); }
  static T narrow(float value) { return core::Arithmetic<T>::narrow(value); }
};

template <class T>
core::Tile tile_of(const View& view, T* arena) {
  return {reinterpret_cast<char*>(arena + view.first),
          {view.extents[0], view.extents[1]},
          {view.strides[0], view.strides[1]}};
}

// Whether the calls that a wait completes wrote to other members, or read from them.
enum class Direction { kPush, kPull };

// One member of a team.
class Member {
 public:
  Member(Pe& pe, int handle, uint32_t lanes)
      : pe_(pe), handle_(handle), lanes_(lanes), team_(core::find_team(pe.state(), handle)) {}

  core::Call call() const { return {pe_.state(), "test"}; }
  int rank() const { return team_.rank; }
  int size() const { return team_.size; }

  // Runs `body` on every lane, and gives the error message that all got, or an empty string.
  std::string run(const std::function<int(ThreadGroup)>& body) {
    std::barrier barrier_of_lanes(lanes_);
    std::vector<std::string> messages(lanes_);
    const auto lane = [&](uint32_t index) {
      gpu_model::multimem = {};
      try {
        EXPECT_EQ(body({&barrier_of_lanes, {index, lanes_}}), ISOMEM_OK);
      } catch (const support::Error& error) {
        EXPECT_EQ(error.status(), ISOMEM_ERROR_INVALID_VALUE);
        messages[index] = error.what();
      }
      EXPECT_FALSE(gpu_model::multimem.has_unfenced_access);
      multimem_loaded += gpu_model::multimem.bytes_loaded;
      multimem_stored += gpu_model::multimem.bytes_stored;
    };
    {
      std::vector<std::jthread> others;
      for (uint32_t index = 1; index < lanes_; ++index) others.emplace_back(lane, index);
      lane(0);
    }
    for (const std::string& message : messages) EXPECT_EQ(message.empty(), messages[0].empty());
    return messages[0];
  }

  // `other` is the root, or the peer as a rank in the team.
  template <class T, class Operator = core::Sum>
  std::string make(Operation operation, const core::TileArguments& given, int other,
                   bool blocking = true) {
    using core::TileReduction;
    return run([&](ThreadGroup group) {
      if (operation <= Operation::kGet) {
        const int pe = other >= 0 && other < size() ? team_.pe_of(other) : other;
        return core::transfer_tile(call(), group, given, pe, operation == Operation::kPut,
                                   blocking);
      }
      if (operation <= Operation::kAllgather) {
        return core::distribute_tile(call(), group, handle_, given,
                                     operation == Operation::kAllgather);
      }
      const TileReduction kind = operation == Operation::kReduce   ? TileReduction::kAll
                                 : operation == Operation::kRooted ? TileReduction::kRooted
                                                                   : TileReduction::kTwoShot;
      return core::reduce_tile<T, Operator>(call(), group, handle_, given, kind, other);
    });
  }

  std::string wait(Direction direction, uint64_t flag = 0) {
    const bool pushes = direction == Direction::kPush;
    return run(
        [&](ThreadGroup group) { return core::await_tiles(call(), group, handle_, flag, pushes); });
  }

  void barrier() { core::synchronize(call(), core::Thread{}, team_, true); }

  // Fills the arena just before the call and wipes it just after, with no barrier but those that a
  // program needs, so a peer that touches it too early or too late spoils a result.
  template <class T, class Operator>
  void check(const Case& c, Combine combine) {
    const Reference<Conversion<T>> reference{c, combine};
    const MemberArguments& arguments = c.members[rank()];
    std::vector<T> own = reference.before(rank());
    auto* const arena = reinterpret_cast<T*>(pe_.heap);
    std::ranges::copy(own, arena);
    if (!c.reduces()) barrier();

    const bool pulls = c.operation == Operation::kGet || c.operation == Operation::kReduce ||
                       c.operation == Operation::kRooted;
    const bool is_private = c.seed % 3 == 0 && !c.in_place && c.operation != Operation::kTwoShot;
    T* const dest = is_private && pulls ? own.data() : arena;
    const auto limit = [&](int d) {
      return c.clips ? arguments.boundary[d] - arguments.start[d] : core::kNoLimit;
    };
    const core::TileArguments given{
        tile_of(arguments.source, is_private && !pulls ? own.data() : arena),
        tile_of(arguments.dest, dest),
        {limit(0), limit(1)},
        0,
        sizeof(T)};
    const bool blocking = c.seed % 2 == 0 || c.operation > Operation::kGet;
    EXPECT_EQ((make<T, Operator>(c.operation, given, arguments.other, blocking)), "")
        << describe(c, rank());
    if (!blocking) core::quiet(call());
    if (is_private && !pulls) std::ranges::fill(own, T{});
    if (c.operation == Operation::kPut) barrier();
    if (c.operation > Operation::kGet) {
      EXPECT_EQ(wait(pulls ? Direction::kPull : Direction::kPush), "");
    }

    const std::vector<T> result(dest, dest + c.arena);
    if (c.operation == Operation::kGet) barrier();
    std::fill_n(arena, c.arena, T{});
    EXPECT_EQ(reference.first_wrong(rank(), result), -1) << describe(c, rank());
  }

  // Each seed has its own type and operator.
  void check(const Case& c) {
    switch (c.seed % 5) {
      case 0: return check<float, core::Sum>(c, Combine::kSum);
      case 1: return check<core::Half, core::Sum>(c, Combine::kSum);
      case 2: return check<core::BFloat16, core::Sum>(c, Combine::kSum);
      case 3: return check<float, core::Minimum>(c, Combine::kMin);
      default: return check<core::Half, core::Maximum>(c, Combine::kMax);
    }
  }

  std::atomic<size_t> multimem_loaded = 0;
  std::atomic<size_t> multimem_stored = 0;

 private:
  Pe& pe_;
  int handle_;
  uint32_t lanes_;
  core::Team team_;
};

}  // namespace isomem::tiles
