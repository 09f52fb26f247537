// Multicast objects, in a build without a CUDA Toolkit of 12.1 or later.
#include "backing/backing.hpp"

namespace isomem::heap {

std::unique_ptr<MulticastObject> create_multicast(const isomem_heap_config&, MulticastShape) {
  throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED, "Isomem was built without CUDA 12.1 or later");
}

std::unique_ptr<MulticastObject> import_multicast(const isomem_heap_config& config,
                                                  MulticastShape shape, const Descriptor&,
                                                  const ShareableHandle&) {
  return create_multicast(config, shape);
}

}  // namespace isomem::heap
