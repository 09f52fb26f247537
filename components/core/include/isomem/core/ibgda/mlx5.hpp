// The mlx5 wire formats: the 16-byte segments of a WQE, and the last word of a CQE. Their fields
// are big-endian. Comments give the matching names in rdma-core's <infiniband/mlx5dv.h>.
#pragma once

#include <isomem/core/ibgda/platform.hpp>

ISOMEM_BEGIN_CORE

// MLX5_OPCODE_*
enum : uint8_t {
  kOpcodeRdmaWrite = 0x08,
  kOpcodeRdmaRead = 0x10,
  kOpcodeAtomicCompareSwap = 0x11,
  kOpcodeAtomicFetchAdd = 0x12
};

// MLX5_WQE_CTRL_*
enum : uint8_t {
  kWqeSignaled = 0x08,  // The NIC writes a CQE for it.
  kWqeFenced = 0x80     // It waits for the QP's earlier reads and atomics, which it could overtake.
};

// Inline data follows a 4-byte header in the third segment. One WQEBB has room for 28 bytes, but a
// multiple of 8 keeps the words of a longer put from being split between two WQEs.
inline constexpr uint32_t kMaxInlineBytes = 24;

ISOMEM_FN uint64_t big_endian_pair(uint32_t first, uint32_t second) {
  return uint64_t{big_endian(second)} << 32 | big_endian(first);
}
ISOMEM_FN uint64_t big_endian_64(uint64_t value) {
  return big_endian_pair(static_cast<uint32_t>(value >> 32), static_cast<uint32_t>(value));
}

// mlx5_wqe_ctrl_seg. `segments` is its DS field. A doorbell takes its first 8 bytes.
ISOMEM_FN Vector control_segment(uint32_t index, uint32_t opcode, uint32_t qpn, uint32_t segments,
                                 uint32_t flags) {
  return {big_endian_pair((index & 0xffff) << 8 | opcode, qpn << 8 | segments), flags << 24};
}

// mlx5_wqe_raddr_seg
ISOMEM_FN Vector remote_address_segment(uint64_t address, uint32_t rkey) {
  return {big_endian_64(address), big_endian(rkey)};
}

// mlx5_wqe_data_seg
ISOMEM_FN Vector data_segment(uint64_t address, uint32_t lkey, uint32_t bytes) {
  return {big_endian_pair(bytes, lkey), big_endian_64(address)};
}

// mlx5_wqe_atomic_seg
ISOMEM_FN Vector atomic_segment(uint64_t swap_or_add, uint64_t compare) {
  return {big_endian_64(swap_or_add), big_endian_64(compare)};
}

// mlx5_wqe_inl_data_seg
ISOMEM_FN uint32_t inline_header(uint32_t bytes) { return big_endian(0x80000000U | bytes); }
ISOMEM_FN uint32_t inline_wqe_segments(uint32_t bytes) { return 2 + (4 + bytes + 15) / 16; }

// The last four bytes of an mlx5_cqe64, as loaded: wqe_counter, signature and op_own.
struct CqeTail {
  static constexpr uint32_t kOffset = 60;
  uint32_t word;

  // Whether this is CQE number `count` and reports success. The NIC flips the owner bit on each
  // pass through the CQ, which tells a new CQE from the old one in the same place.
  ISOMEM_FN bool is_success(uint32_t count, uint32_t cq_size) const {
    return (word >> 24 & 0xf1) == ((count & cq_size) != 0 ? 1U : 0U);
  }
  // A CQE completes its own WQE and all earlier ones. This counts those from index `first` on.
  ISOMEM_FN uint32_t wqes_completed_from(uint32_t first) const {
    return ((big_endian(word) >> 16) + 1 - first) & 0xffff;
  }
};

ISOMEM_END_CORE
