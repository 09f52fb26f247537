// What the PEs of a job are doing, in words.
#pragma once

#include <optional>

#include "health/stalls/waits.hpp"

namespace isomem::runtime {

// Below ISOMEM_LOG_WARN: always printed.
inline constexpr int kLogError = 1;

// One PE's account of itself.
struct Standing {
  std::string text;  // Empty if it gave none.
  bool in_same_call = false;
  bool already_reported = false;
  int32_t awaited_pe = -1;
};

// The members of the wait's team that hold it up. `standings` are by world rank.
std::vector<int32_t> missing_members(const Wait& wait, const std::vector<Standing>& standings);

// How CUDA is set up for a PE, as far as that can hold work back.
struct CudaSetup {
  bool loads_lazily = true;
  bool shares_by_mps = false;
  std::optional<std::string> connections;  // CUDA_DEVICE_MAX_CONNECTIONS.
};

// `cuda` is empty for a PE with no GPU.
std::string describe_stall(const Wait& wait, bool ends_job, const std::vector<Standing>& standings,
                           const std::optional<CudaSetup>& cuda = {});

// A line for each PE.
std::string describe_job(const std::vector<Standing>& standings);

}  // namespace isomem::runtime
