// The completions and failures that a transport's progress has yet to report, in order.
#pragma once

#include <fmt/core.h>
#include <isomem/abi/transport.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <string>
#include <vector>

namespace isomem::plugin {

inline const char* operation_name(uint32_t kind) {
  switch (kind) {
    case ISOMEM_OPERATION_PUT: return "PUT";
    case ISOMEM_OPERATION_GET: return "GET";
    case ISOMEM_OPERATION_SEND: return "SEND";
    case ISOMEM_OPERATION_FETCH_ADD: return "FETCH_ADD";
    case ISOMEM_OPERATION_COMPARE_SWAP: return "COMPARE_SWAP";
    case ISOMEM_OPERATION_FLUSH: return "FLUSH";
    default: return "an unknown operation";
  }
}

// "PUT of 8 bytes to PE 3"
inline std::string describe(uint32_t kind, uint64_t bytes, int32_t pe) {
  const bool sized = kind >= ISOMEM_OPERATION_PUT && kind <= ISOMEM_OPERATION_SEND;
  return fmt::format("{}{} {} PE {}", operation_name(kind),
                     sized ? fmt::format(" of {} bytes", bytes) : "",
                     kind == ISOMEM_OPERATION_GET ? "from" : "to", pe);
}

class Outcomes {
 public:
  void complete(uint64_t cookie, uint64_t value = 0) { completions_.push_back({cookie, value}); }

  // Only a peer's first failure is reported. `pe` is -1 for a failure of the whole transport.
  void fail(int32_t pe, std::string message, isomem_status status = ISOMEM_ERROR_NETWORK) {
    if (has_failed(pe)) return;
    if (pe >= 0) {
      failed_.resize(std::max<size_t>(failed_.size(), pe + 1));
      failed_[pe] = true;
    }
    failures_.push_back({reported_ + completions_.size(), pe, status, std::move(message)});
  }

  bool has_failed(int32_t pe) const { return size_t(pe) < failed_.size() && failed_[pe]; }
  bool empty() const { return completions_.empty() && failures_.empty(); }

  // Reports either a batch of completions or one failure, as transport.h's progress does.
  isomem_status take(isomem_completion* out, size_t capacity, size_t* count, int32_t* failed_pe,
                     isomem_error* error) {
    const size_t ready =
        failures_.empty() ? completions_.size() : failures_.front().after - reported_;
    if (ready == 0 && !failures_.empty()) {
      const PeerFailure failure = std::move(failures_.front());
      failures_.pop_front();
      *failed_pe = failure.pe;
      std::snprintf(error->message, sizeof error->message, "%s", failure.message.c_str());
      return failure.status;
    }
    *count = std::min(ready, capacity);
    std::copy_n(completions_.begin(), *count, out);
    completions_.erase(completions_.begin(), completions_.begin() + *count);
    reported_ += *count;
    return ISOMEM_OK;
  }

 private:
  struct PeerFailure {
    uint64_t after;  // The number of completions that are reported before it.
    int32_t pe;
    isomem_status status;
    std::string message;
  };

  std::vector<isomem_completion> completions_;
  uint64_t reported_ = 0;
  std::deque<PeerFailure> failures_;
  std::vector<bool> failed_;
};

}  // namespace isomem::plugin
