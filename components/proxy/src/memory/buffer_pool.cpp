// Allocates the staging buffers, and registers them if the transport needs that.
#include "memory/buffer_pool.hpp"

#include <algorithm>

namespace isomem::proxy {
namespace {

constexpr uint64_t kLargestBufferBytes = 64 << 10;
constexpr uint64_t kAllBuffersBytes = 4 << 20;

}  // namespace

BufferPool::BufferPool(Transport& transport, Device* device)
    : bytes_each_(std::min(transport.capabilities().max_message_bytes, kLargestBufferBytes)),
      buffers_(kAllBuffersBytes / bytes_each_) {
  if (device == nullptr) pageable_.reset(new char[kAllBuffersBytes]);
  char* memory = device != nullptr ? static_cast<char*>(device->allocate_pinned(kAllBuffersBytes))
                                   : pageable_.get();
  if (!transport.has(ISOMEM_TRANSPORT_ANY_LOCAL_MEMORY) ||
      transport.has(ISOMEM_TRANSPORT_OFFLOAD)) {
    registration_ = transport.register_memory({memory}, kAllBuffersBytes, Access::kLocal, device);
  }
  serve_rma_ = registration_.valid || transport.has(ISOMEM_TRANSPORT_ANY_LOCAL_MEMORY);
  for (Buffer& buffer : buffers_) {
    buffer.data = memory + free_.size() * bytes_each_;
    free_.push_back(&buffer);
  }
}

}  // namespace isomem::proxy
