#ifdef ISOMEM_WITH_CUDA

#include "cuda/copier.hpp"

#include <isomem/support/services.hpp>
#include <thread>

namespace isomem::proxy {
namespace {

// The driver gives a smaller upload to the compute engine, where a second context has to wait
// milliseconds for its time slice. It gives a copy of several rows to the copy engine, and a stream
// write to whichever engine the stream last used.
constexpr uint64_t kMinBytesForCopyEngine = 32 << 10;

}  // namespace

// It delegates, so that the destructor tidies up after a failure.
CudaCopier::CudaCopier(void* programs_context, CUdevice device, const isomem_services& services)
    : CudaCopier() {
  programs_context_ = static_cast<CUcontext>(programs_context);
  context_ = support::KeptContext(programs_context);
  try {
    if (!support::flag_setting(services, "NVSHMEM_DISABLE_PROXY_CONTEXT")) create_context(device);
  } catch (const Error& error) {
    support::log(services, ISOMEM_LOG_WARN, kLogSubsystem,
                 std::string("the proxy has no CUDA context of its own (") + error.what() +
                     "); synchronise with kernels that use the network before cudaFree or a copy "
                     "of pageable memory, or they may wait for ever");
  }
  const DriverScope scope(context_);
  ISOMEM_CU(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
  ISOMEM_CU(cuMemAlloc, &idle_word_, sizeof(uint64_t));
  idle_words_copy_ = allocate_pinned(sizeof(uint64_t));
  if (owns_context_)
    kernel_ = std::make_unique<CopyKernel>(programs_context_, context_.get(), device);
}

void CudaCopier::create_context(CUdevice device) {
  CUcontext created = nullptr;
  // The plain cuCtxCreate takes other arguments from CUDA 13 on.
  using Create = CUresult(CUcontext*, unsigned, CUdevice);
  support::check_cuda(support::cuda_entry<Create>("cuCtxCreate_v2")(&created, 0, device),
                      "cuCtxCreate");
  owns_context_ = true;
  context_ = support::KeptContext(created);
  // Its one kernel needs none of these, and this halves its memory.
  for (const CUlimit limit :
       {CU_LIMIT_STACK_SIZE, CU_LIMIT_MALLOC_HEAP_SIZE, CU_LIMIT_PRINTF_FIFO_SIZE}) {
    ISOMEM_CU_TRY(cuCtxSetLimit, limit, 0);
  }
  ISOMEM_CU(cuCtxPopCurrent, &created);
}

CudaCopier::~CudaCopier() {
  kernel_.reset();
  support::ignore_errors([this] {
    if (owns_context_) return ISOMEM_CU(cuCtxDestroy, context_.get());
    const DriverScope scope(context_);
    if (stream_ != nullptr) ISOMEM_CU_TRY(cuStreamDestroy, stream_);
    ISOMEM_CU_TRY(cuMemFree, idle_word_);
  });
}

void* CudaCopier::allocate_pinned(uint64_t bytes) {
  if (!owns_context_) {
    return pinned_blocks_.emplace_back(support::allocate_lasting_pinned(context_, bytes)).get();
  }
  const DriverScope scope(context_);
  void* block = nullptr;
  ISOMEM_CU(cuMemHostAlloc, &block, bytes, 0);
  return block;
}

CudaCopier::Owner CudaCopier::owner_of(CUdeviceptr address, uint64_t bytes) const {
  if (!kernel_) return Owner::kOther;
  CUcontext context = nullptr;  // VMM memory has none.
  unsigned type = 0;
  CUdeviceptr start = 0;
  size_t size = 0;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                 CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                 CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void* values[] = {static_cast<void*>(&context), &type, &start, &size};
  ISOMEM_CU(cuPointerGetAttributes, 4, names, values, address);
  if (type == 0) return Owner::kKernels;
  // A range that leaves its allocation goes to the driver, which refuses it.
  return context == programs_context_ && bytes <= size - (address - start) ? Owner::kProgram
                                                                           : Owner::kOther;
}

void CudaCopier::add_to_list(const ListedCopy& copy) {
  if (kernel_->listed().size() == CopyList::kMax) run_list();
  kernel_->add(copy);
}

// What is on the stream was asked for before anything that is on the list.
void CudaCopier::run_list() {
  if (!kernel_ || kernel_->listed().empty()) return;
  await_stream();
  const std::unique_ptr<CopyKernel, void (*)(CopyKernel*)> emptied(
      kernel_.get(), [](CopyKernel* kernel) { kernel->clear(); });
  if (kernel_->run()) return;
  for (const ListedCopy& copy : kernel_->listed()) {
    if (copy.is_upload) {
      upload_by_driver(copy.to, pointer_to(copy.from), copy.bytes);
    } else {
      download_by_driver(pointer_to(copy.to), copy.from, copy.bytes);
    }
  }
}

void CudaCopier::start_upload(CUdeviceptr to, const char* from, uint64_t bytes) {
  const DriverScope scope(context_);
  const Owner owner = owner_of(to, bytes);
  // Nothing holds up a stream write, so a lone word needs no kernel.
  const auto is_lone_word = [&] {
    return bytes >= sizeof(uint32_t) && is_word(to, bytes) && kernel_->listed().empty();
  };
  if (owner == Owner::kKernels || (owner == Owner::kProgram && !is_lone_word())) {
    return add_to_list({to, address_of(from), bytes, true});
  }
  run_list();
  upload_by_driver(to, from, bytes);
}

void CudaCopier::start_download(void* to, CUdeviceptr from, uint64_t bytes) {
  const DriverScope scope(context_);
  if (owner_of(from, bytes) != Owner::kOther) {
    return add_to_list({address_of(to), from, bytes, false});
  }
  run_list();
  download_by_driver(to, from, bytes);
}

void CudaCopier::finish() {
  const DriverScope scope(context_);
  run_list();
  await_stream();
}

void CudaCopier::upload_by_driver(CUdeviceptr to, const char* from, uint64_t bytes) {
  const bool is_small = owns_context_ && bytes < kMinBytesForCopyEngine;
  if (is_small && bytes > element_bytes(to, bytes)) {
    for (const Rows& rows : split_into_rows(to, bytes)) {
      if (rows.count != 0) upload_rows(to, from, rows);
      to += rows.count * rows.bytes_each;
      from += rows.count * rows.bytes_each;
    }
  } else if (is_small && bytes >= sizeof(uint32_t)) {
    write_word(to, from, bytes);
  } else {
    upload_plainly(to, from, bytes);
  }
}

void CudaCopier::upload_plainly(CUdeviceptr to, const char* from, uint64_t bytes) {
  ISOMEM_CU(cuMemcpyHtoDAsync, to, from, bytes, stream_);
  on_copy_engine_ = bytes >= kMinBytesForCopyEngine;
}

void CudaCopier::upload_rows(CUdeviceptr to, const char* from, const Rows& rows) {
  const CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_HOST,
                           .srcHost = from,
                           .srcPitch = rows.bytes_each,
                           .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                           .dstDevice = to,
                           .dstPitch = rows.bytes_each,
                           .WidthInBytes = rows.bytes_each,
                           .Height = rows.count};
  on_copy_engine_ = ISOMEM_CU_TRY(cuMemcpy2DAsync, &copy, stream_) == CUDA_SUCCESS;
  // The driver may refuse a pitch. Any other fault shows again in the plain copy.
  if (!on_copy_engine_) upload_plainly(to, from, rows.count * rows.bytes_each);
}

void CudaCopier::write_word(CUdeviceptr to, const char* from, uint64_t bytes) {
  if (!on_copy_engine_) download_by_driver(idle_words_copy_, idle_word_, sizeof(uint64_t));
  CUstreamBatchMemOpParams write{};
  write.writeValue.operation =
      bytes == sizeof(uint64_t) ? CU_STREAM_MEM_OP_WRITE_VALUE_64 : CU_STREAM_MEM_OP_WRITE_VALUE_32;
  write.writeValue.address = to;
  std::memcpy(&write.writeValue.value64, from, bytes);
  ISOMEM_CU(cuStreamBatchMemOp, stream_, 1, &write, 0);
}

void CudaCopier::download_by_driver(void* to, CUdeviceptr from, uint64_t bytes) {
  ISOMEM_CU(cuMemcpyDtoHAsync, to, from, bytes, stream_);
  on_copy_engine_ = true;
}

// Polls, since a synchronize would sleep or hog a core as the context's flags dictate.
void CudaCopier::await_stream() {
  CUresult result = CUDA_SUCCESS;
  while ((result = ISOMEM_CU_TRY(cuStreamQuery, stream_)) == CUDA_ERROR_NOT_READY) {
    std::this_thread::yield();
  }
  support::check_cuda(result, "the proxy's copy to or from the GPU");
}

}  // namespace isomem::proxy

#endif
