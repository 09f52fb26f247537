// Random tile calls, and what each must leave in memory, worked out element by element.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>
#include <sstream>
#include <string>
#include <vector>

namespace isomem::tiles {

enum class Operation { kPut, kGet, kBroadcast, kAllgather, kReduce, kRooted, kTwoShot };
enum class Combine { kSum, kMin, kMax };

inline constexpr Operation kOperations[] = {
    Operation::kPut,    Operation::kGet,    Operation::kBroadcast, Operation::kAllgather,
    Operation::kReduce, Operation::kRooted, Operation::kTwoShot};

// A tile in the arena, which is the symmetric buffer that a case uses. All numbers count elements.
struct View {
  int64_t first;
  int64_t extents[2];
  int64_t strides[2];

  int64_t at(int64_t i, int64_t j) const { return first + i * strides[0] + j * strides[1]; }
};

// What one member passes.
struct MemberArguments {
  View source;
  View dest;
  int64_t start[2];
  int64_t boundary[2];
  int other;  // The peer or the root, as a rank in the team.
};

struct Case {
  Operation operation;
  int inner;  // The dimension of stride 1.
  bool clips;
  bool in_place;
  int64_t arena;  // The number of elements in the arena.
  uint32_t seed;
  std::vector<MemberArguments> members;  // By rank.

  bool reduces() const { return operation >= Operation::kReduce; }
};

// A tile's length along its dimension of stride 1, and along the other. Zero means random.
struct Size {
  int64_t length = 0;
  int64_t rows = 0;
};

inline Case random_case(Operation operation, int members, uint32_t seed, Size size = {}) {
  std::mt19937 random(seed * 8 + static_cast<uint32_t>(operation));
  const auto below = [&](int64_t limit) { return static_cast<int>(random() % limit); };
  // Half of all cases are aligned to 16 bytes, and in some others all tiles have one misalignment.
  const int unit = below(2) == 0 ? 8 : 1;
  const bool skewed_alike = unit == 1 && below(2) == 0;
  const int64_t length = size.length != 0 ? size.length : unit * (1 + below(72 / unit));
  const int64_t rows = size.rows != 0 ? size.rows : 1 + below(9);
  const int inner = below(2);
  Case c{operation, inner, below(3) == 0, operation >= Operation::kBroadcast && below(3) == 0, 0,
         seed,      {}};

  const int skew = below(8);
  const auto place = [&](int64_t width, int64_t height) {
    View view{(c.arena + 15) / 8 * 8 + (unit == 8 ? 0 : skewed_alike ? skew : below(8)), {}, {}};
    const int64_t pitch = skewed_alike ? (width + 7) / 8 * 8 : width + unit * below(3);
    view.extents[inner] = width;
    view.extents[1 - inner] = height;
    view.strides[inner] = 1;
    view.strides[1 - inner] = pitch;
    c.arena = view.first + height * pitch + 8;
    return view;
  };
  int tiles_across = 1 + below(members);
  while (members % tiles_across != 0) --tiles_across;
  // Members that write to others, or reduce in place beside others, need tiles of their own.
  const bool has_many_roots = operation >= Operation::kRooted && below(2) == 0;
  const bool own_tiles =
      operation == Operation::kBroadcast || (operation >= Operation::kReduce && below(2) == 0);
  const int root = below(members);

  MemberArguments arguments{};
  for (int rank = 0; rank < members; ++rank) {
    if (rank == 0 || own_tiles) {
      arguments.dest = operation == Operation::kAllgather
                           ? place(length * tiles_across, rows * members / tiles_across)
                           : place(length, rows);
      arguments.source = c.in_place ? arguments.dest : place(length, rows);
      for (const int d : {0, 1}) {
        const int64_t extent = d == inner ? length : rows;
        arguments.start[d] = below(100);
        arguments.boundary[d] = arguments.start[d] + (c.clips ? below(extent + 4) - 1 : extent);
      }
    }
    if (operation == Operation::kAllgather && c.in_place) {
      arguments.source.extents[inner] = length;
      arguments.source.extents[1 - inner] = rows;
      arguments.source.first = arguments.dest.first + rank % tiles_across * length +
                               rank / tiles_across * rows * arguments.dest.strides[1 - inner];
    }
    arguments.other = operation <= Operation::kGet ? (rank + root) % members
                      : has_many_roots             ? rank
                                                   : root;
    // Several roots may write one dest only if all reduce it in place. Anything else is a race.
    if (operation == Operation::kTwoShot && !own_tiles && !c.in_place) arguments.other = root;
    if (has_many_roots && own_tiles && below(4) == 0) arguments.other = members;
    c.members.push_back(arguments);
  }
  return c;
}

inline std::string describe(const Case& c, int rank) {
  const MemberArguments& arguments = c.members[rank];
  std::ostringstream text;
  text << "operation " << static_cast<int>(c.operation) << ", seed " << c.seed << ", rank " << rank
       << " of " << c.members.size() << ", other " << arguments.other;
  for (const View& view : {arguments.source, arguments.dest}) {
    text << ", (" << view.extents[0] << ", " << view.extents[1] << "):(" << view.strides[0] << ", "
         << view.strides[1] << ") at " << view.first;
  }
  return text.str();
}

// Conversion has the element's Type, and widen and narrow between it and float.
template <class Conversion>
struct Reference {
  using T = typename Conversion::Type;
  const Case& c;
  Combine combine;

  // Sums of these values are inexact, so a wrong order of the terms changes the result.
  T initial(size_t rank, int64_t element) const {
    auto hash = static_cast<uint32_t>(element * 977 + rank * 131071 + c.seed) * 2654435761U;
    hash = (hash ^ hash >> 15) * 2246822519U;
    return Conversion::narrow(static_cast<float>(static_cast<int>(hash >> 12) - (1 << 19)) / 3001);
  }

  std::vector<T> before(int rank) const {
    std::vector<T> arena(c.arena);
    for (int64_t element = 0; element < c.arena; ++element) arena[element] = initial(rank, element);
    return arena;
  }

  T reduced(int64_t element) const {
    float total = Conversion::widen(initial(0, element));
    for (size_t rank = 1; rank < c.members.size(); ++rank) {
      const float next = Conversion::widen(initial(rank, element));
      total = combine == Combine::kSum   ? total + next
              : combine == Combine::kMin ? std::min(total, next)
                                         : std::max(total, next);
    }
    return Conversion::narrow(total);
  }

  bool writes_to(int caller, int rank) const {
    const int other = c.members[caller].other;
    switch (c.operation) {
      case Operation::kPut: return other == rank;
      case Operation::kGet:
      case Operation::kReduce: return caller == rank;
      case Operation::kRooted: return caller == rank && other == rank;
      case Operation::kTwoShot: return other == caller;
      default: return true;
    }
  }

  std::vector<T> after(int rank) const {
    std::vector<T> arena = before(rank);
    for (int caller = 0; caller < static_cast<int>(c.members.size()); ++caller) {
      if (!writes_to(caller, rank)) continue;
      const auto& [source, dest, start, boundary, other] = c.members[caller];
      int64_t corner[2] = {0, 0};
      if (c.operation == Operation::kAllgather) {
        const int64_t along = caller * source.extents[c.inner];
        corner[c.inner] = along % dest.extents[c.inner];
        corner[1 - c.inner] = along / dest.extents[c.inner] * source.extents[1 - c.inner];
      }
      for (int64_t i = 0; i < source.extents[0] && start[0] + i < boundary[0]; ++i) {
        for (int64_t j = 0; j < source.extents[1] && start[1] + j < boundary[1]; ++j) {
          arena[dest.at(corner[0] + i, corner[1] + j)] =
              c.reduces()
                  ? reduced(source.at(i, j))
                  : initial(c.operation == Operation::kGet ? other : caller, source.at(i, j));
        }
      }
    }
    return arena;
  }

  // The first element whose bits are wrong, or -1.
  int64_t first_wrong(int rank, const std::vector<T>& arena) const {
    const std::vector<T> wanted = after(rank);
    for (int64_t element = 0; element < c.arena; ++element) {
      const auto bytes = [&](const std::vector<T>& of) {
        return reinterpret_cast<const char*>(&of[element]);
      };
      if (!std::equal(bytes(arena), bytes(arena) + sizeof(T), bytes(wanted))) return element;
    }
    return -1;
  }
};

}  // namespace isomem::tiles
