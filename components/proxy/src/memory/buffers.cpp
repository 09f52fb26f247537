#include "memory/buffers.hpp"

#include <algorithm>

namespace isomem::proxy {
namespace {

constexpr uint64_t kLargestBufferBytes = 64 << 10;
constexpr uint64_t kAllBuffersBytes = 4 << 20;

}  // namespace

Buffers::Buffers(Link& link, Device* device)
    : bytes_each_(std::min(link.capabilities().max_message_bytes, kLargestBufferBytes)),
      buffers_(kAllBuffersBytes / bytes_each_) {
  if (device == nullptr) pageable_.reset(new char[kAllBuffersBytes]);
  char* memory = device != nullptr ? static_cast<char*>(device->allocate_pinned(kAllBuffersBytes))
                                   : pageable_.get();
  if (!link.has(ISOMEM_TRANSPORT_ANY_LOCAL_MEMORY) || link.has(ISOMEM_TRANSPORT_OFFLOAD)) {
    registration_ = link.register_memory({memory}, kAllBuffersBytes, false, device);
  }
  serve_rma_ = registration_.valid || link.has(ISOMEM_TRANSPORT_ANY_LOCAL_MEMORY);
  for (Buffer& buffer : buffers_) {
    buffer.data = memory + free_.size() * bytes_each_;
    free_.push_back(&buffer);
  }
}

}  // namespace isomem::proxy
