// A tile call's arguments, what makes them fit, and the rows of bytes that they come to.
#pragma once

#include <isomem/core/call/call.hpp>

ISOMEM_BEGIN_CORE

// Extents and strides count elements. A tile of one dimension has a second of extent 1.
struct Tile {
  char* data;
  int64_t extents[2];
  int64_t strides[2];
};

// The limit of a call that does not clip.
inline constexpr int64_t kNoLimit = int64_t{1} << 62;

struct TileArguments {
  Tile source;
  Tile dest;
  int64_t limits[2];  // No more of each dimension is moved.
  uint64_t flag;
  uint32_t element_bytes;
};

// `count` runs of `bytes`, each `pitch` after the one before.
struct Rows {
  int64_t start;
  int64_t pitch;
  int64_t bytes;
  int64_t count;

  ISOMEM_FN int64_t span() const { return (count - 1) * pitch + bytes; }
};

// A "row" runs along the dimension of stride 1, whichever that is. A lone row has no pitch.
struct TileMove {
  char* to;
  const char* from;
  int64_t to_pitch;
  int64_t from_pitch;
  int64_t row_bytes;
  int64_t rows;

  ISOMEM_FN Rows read() const {
    return {static_cast<int64_t>(address_of(from)), from_pitch, row_bytes, rows};
  }
  ISOMEM_FN Rows written() const {
    return {static_cast<int64_t>(address_of(to)), to_pitch, row_bytes, rows};
  }
  ISOMEM_FN bool is_in_place() const { return to == from && to_pitch == from_pitch; }

  ISOMEM_FN TileMove part(int64_t row, int64_t count, int64_t byte, int64_t bytes) const {
    return {displaced(to, row * to_pitch + byte),
            displaced(from, row * from_pitch + byte),
            to_pitch,
            from_pitch,
            bytes,
            bytes > 0 && count > 0 ? count : 0};
  }
};

ISOMEM_FN bool run_meets(int64_t start, int64_t bytes, const Rows& rows) {
  const int64_t past_first = start - rows.start - rows.bytes;
  if (past_first >= 0 && rows.pitch == 0) return false;
  const int64_t ended = past_first < 0 ? 0 : past_first / rows.pitch + 1;
  return ended < rows.count && rows.start + ended * rows.pitch < start + bytes;
}

ISOMEM_FN bool spans_meet(const Rows& a, const Rows& b) {
  return a.count != 0 && b.count != 0 && a.start < b.start + b.span() &&
         b.start < a.start + a.span();
}

ISOMEM_COLD bool rows_meet(OnStack<const Rows> own_a, OnStack<const Rows> own_b) {
  limit_registers();
  const Rows& a = own_a;
  const Rows& b = own_b;
  // With one pitch, a's later rows meet b just where its first would meet rows before b's own.
  const int64_t folded = a.pitch == b.pitch ? a.count - 1 : 0;
  const Rows longer{b.start - folded * b.pitch, b.pitch, b.bytes, b.count + folded};
  ISOMEM_NO_UNROLL
  for (int64_t row = 0; row < a.count - folded; ++row) {
    if (run_meets(a.start + row * a.pitch, a.bytes, longer)) return true;
  }
  return false;
}

// Whether they share a byte. Tiles that lie side by side in one matrix do not.
ISOMEM_FN bool overlap(const Rows& a, const Rows& b) { return spans_meet(a, b) && rows_meet(a, b); }

ISOMEM_FN bool is_dense(const Tile& tile, int dimension) {
  return tile.strides[dimension] == 1 || tile.extents[dimension] <= 1;
}

// The dimension along which rows run, or -1 if there is none.
ISOMEM_FN int row_dimension(const TileArguments& given) {
  const bool first = is_dense(given.source, 0) && is_dense(given.dest, 0);
  const bool second = is_dense(given.source, 1) && is_dense(given.dest, 1);
  if (first && second) return given.dest.extents[0] > 1 ? 0 : 1;
  return first ? 0 : second ? 1 : -1;
}

// Beyond this no memory could hold the tile, and arithmetic on its addresses might wrap.
ISOMEM_FN bool is_addressable(const Tile& tile, uint32_t element_bytes) {
  const auto reach = [&](int dimension) {
    return static_cast<float>(tile.extents[dimension] - 1) *
           static_cast<float>(tile.strides[dimension]);
  };
  const auto most = static_cast<float>(int64_t{1} << 56);
  return reach(0) >= 0 && reach(1) >= 0 &&
         (reach(0) + reach(1)) * static_cast<float>(element_bytes) < most;
}

ISOMEM_FN Diagnostic unfit_shapes(uint32_t cause, const TileArguments& given) {
  return {cause, given.source.extents[0], given.source.extents[1], given.dest.extents[0],
          given.dest.extents[1]};
}

ISOMEM_FN Diagnostic unfit_strides(const TileArguments& given) {
  return {ISOMEM_CAUSE_TILE_STRIDES, given.source.strides[0], given.source.strides[1],
          given.dest.strides[0], given.dest.strides[1]};
}

ISOMEM_FN Diagnostic overlapping(const TileArguments& given) {
  return {ISOMEM_CAUSE_TILE_OVERLAP, static_cast<int64_t>(address_of(given.source.data)),
          static_cast<int64_t>(address_of(given.dest.data))};
}

// Which of the sources that dest holds is the caller's. Only an allgather has more than one.
struct TileSlot {
  int index;
  int count;
};

// Where in dest a slot begins, in elements along a row and in rows.
struct TileCorner {
  int64_t column;
  int64_t row;
};

// Returns false if dest is not made of that many sources.
ISOMEM_FN bool find_corner(const TileArguments& given, int inner, TileSlot slot,
                           TileCorner& corner) {
  const int64_t width = given.source.extents[inner];
  const int64_t height = given.source.extents[1 - inner];
  const int64_t abreast = given.dest.extents[inner] / width;
  if (abreast < 1 || abreast > slot.count || abreast * width != given.dest.extents[inner]) {
    return false;
  }
  const auto across = static_cast<int>(abreast);
  const int down = slot.count / across;
  const int64_t rows = given.dest.extents[1 - inner];
  if (down * across != slot.count || rows % down != 0 || rows / down != height) return false;
  corner = {slot.index % across * width, slot.index / across * height};
  return true;
}

// Gives the move, which has no rows if there is no work, and a fault or a cause of zero.
// A negative extent counts as zero: callers that deal rows out to blocks give the last ones such.
ISOMEM_COLD void lay_out(OnStack<const TileArguments> own_given, TileSlot slot,
                         OnStack<TileMove> own_move, OnStack<Diagnostic> own_fault) {
  limit_registers();
  const TileArguments& given = own_given;
  TileMove& move = own_move;
  Diagnostic& fault = own_fault;
  const Tile& source = given.source;
  const Tile& dest = given.dest;
  move = {dest.data, source.data, 0, 0, 0, 0};
  fault = {0};
  if (given.flag != 0) {
    fault = {ISOMEM_CAUSE_TILE_FLAG, static_cast<int64_t>(given.flag)};
  } else if (source.data == nullptr || dest.data == nullptr) {
    fault = {ISOMEM_CAUSE_TILE_NULL,
             source.data == nullptr ? ISOMEM_ARGUMENT_SOURCE : ISOMEM_ARGUMENT_DEST};
  } else if (slot.count == 1 &&
             (source.extents[0] != dest.extents[0] || source.extents[1] != dest.extents[1])) {
    fault = unfit_shapes(ISOMEM_CAUSE_TILE_SHAPES, given);
  }
  if (fault.cause != 0 || source.extents[0] <= 0 || source.extents[1] <= 0) return;

  const int inner = row_dimension(given);
  if (inner < 0 || !is_addressable(source, given.element_bytes) ||
      !is_addressable(dest, given.element_bytes)) {
    fault = unfit_strides(given);
    return;
  }
  forget_registers();
  TileCorner corner{0, 0};
  const bool fits = slot.count == 1 || find_corner(given, inner, slot, corner);
  forget_registers();
  if (!fits) {
    fault = unfit_shapes(ISOMEM_CAUSE_TILE_SLOTS, given);
    return;
  }
  const int outer = 1 - inner;
  const int64_t length = smaller(source.extents[inner], given.limits[inner]);
  const int64_t rows = smaller(source.extents[outer], given.limits[outer]);
  if (length <= 0 || rows <= 0) return;
  // Only what is left after clipping counts, since a tile may be wider than its whole matrix.
  const bool has_rows = rows > 1 || dest.extents[outer] != source.extents[outer];
  if (has_rows && dest.strides[outer] < corner.column + length) {
    fault = unfit_strides(given);
    return;
  }
  move.to += (corner.row * dest.strides[outer] + corner.column) * given.element_bytes;
  move.row_bytes = length * given.element_bytes;
  move.rows = rows;
  if (rows == 1) return;
  move.to_pitch = dest.strides[outer] * given.element_bytes;
  move.from_pitch = source.strides[outer] * given.element_bytes;
  if (move.to_pitch == move.row_bytes && move.from_pitch == move.row_bytes) {
    move = {move.to, move.from, 0, 0, move.row_bytes * rows, 1};
  }
}

ISOMEM_END_CORE
