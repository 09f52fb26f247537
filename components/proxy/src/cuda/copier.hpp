// Copies between pinned memory and the GPU that the program cannot hold up.
//
// A stream in the program's context will not do. While any thread is blocked behind a kernel in
// cudaFree or a copy of pageable memory, the driver admits no other copy in that context; and
// streams share hardware queues, in which a copy can land behind one that waits for a kernel. If
// that kernel is waiting for the proxy, both wait for ever. So the copier has a context of its own.
// That frees copies of VMM memory, such as the heap. Memory from cudaMalloc belongs to the
// program's context, and stays subject to the first rule, so a kernel copies that.
#pragma once

#include <isomem/abi/services.h>

#include <isomem/support/cuda/context.hpp>
#include <memory>
#include <vector>

#include "common.hpp"
#include "cuda/copy_kernel.hpp"
#include "cuda/rows.hpp"

namespace isomem::proxy {

using support::DriverScope;

class CudaCopier {
 public:
  CudaCopier(void* programs_context, CUdevice device, const isomem_services& services);
  CudaCopier(const CudaCopier&) = delete;
  CudaCopier& operator=(const CudaCopier&) = delete;
  ~CudaCopier();

  void* allocate_pinned(uint64_t bytes);

  void start_upload(CUdeviceptr to, const char* from, uint64_t bytes);
  void start_download(void* to, CUdeviceptr from, uint64_t bytes);
  void finish();

 private:
  // kKernels is for `malloc` in a kernel, whose memory the driver does not know.
  enum class Owner { kProgram, kKernels, kOther };

  CudaCopier() = default;
  void create_context(CUdevice device);
  Owner owner_of(CUdeviceptr address, uint64_t bytes) const;
  void add_to_list(const ListedCopy& copy);
  void run_list();
  void await_stream();
  void upload_by_driver(CUdeviceptr to, const char* from, uint64_t bytes);
  void download_by_driver(void* to, CUdeviceptr from, uint64_t bytes);
  void upload_plainly(CUdeviceptr to, const char* from, uint64_t bytes);
  void upload_rows(CUdeviceptr to, const char* from, const Rows& rows);
  void write_word(CUdeviceptr to, const char* from, uint64_t bytes);

  CUcontext programs_context_ = nullptr;
  support::KeptContext context_;
  bool owns_context_ = false;
  CUstream stream_ = nullptr;
  std::vector<std::shared_ptr<void>> pinned_blocks_;  // Those in the program's context.
  std::unique_ptr<CopyKernel> kernel_;                // Null without a context of its own.

  bool on_copy_engine_ = false;  // Where the stream's last work went.
  CUdeviceptr idle_word_ = 0;
  void* idle_words_copy_ = nullptr;
};

}  // namespace isomem::proxy
