// The CUDA wrapper of components/support, on the driver model.
#include <gtest/gtest.h>

#include <isomem/support/cuda/memory.hpp>
#include <thread>
#include <tuple>

#include "model/gpu_model.hpp"
#include "model_pe.hpp"

namespace isomem::nvlink {
namespace {

using support::ContextScope;
using support::CudaContext;

CudaContext primary_context() {
  return CudaContext(support::CudaDevice().make_primary_context_current());
}

auto one_of_each_resource(const CudaContext& context) {
  return std::tuple(
      support::create_stream(context), support::create_event(context, CU_EVENT_DEFAULT),
      support::load_module(context, ""), support::allocate_device_memory(context, 8),
      support::allocate_pinned_memory(context, 8), support::allocate_pollable_memory(context, 8));
}

int context_queries() {
  return gpu_model::calls("cuCtxGetId") + gpu_model::calls("cuCtxGetCurrent");
}

CUcontext current_context() {
  CUcontext context = nullptr;
  ISOMEM_CU(cuCtxGetCurrent, &context);
  return context;
}

TEST(CudaWrapper, EnteringTheCurrentContextTakesOneDriverCall) {
  const CudaContext context = primary_context();
  const int before = context_queries();
  { const ContextScope scope(context); }
  EXPECT_EQ(context_queries() - before, 1);
}

TEST(CudaWrapper, AThreadWithoutAContextReleasesResourcesAndKeepsItsState) {
  const CudaContext context = primary_context();
  const size_t before = gpu_model::live_resources();
  std::thread([&] {
    {
      const auto resources = one_of_each_resource(context);
      EXPECT_EQ(gpu_model::live_resources(), before + std::tuple_size_v<decltype(resources)>);
    }
    EXPECT_EQ(current_context(), nullptr);
    EXPECT_EQ(support::CaptureMode(CU_STREAM_CAPTURE_MODE_RELAXED).previous(),
              CU_STREAM_CAPTURE_MODE_GLOBAL);
  }).join();
  EXPECT_EQ(gpu_model::live_resources(), before);
}

TEST(CudaWrapper, AScopeReplacesAnotherContextAndRestoresIt) {
  const CudaContext context = primary_context();
  CUcontext other = support::CudaDevice(1).make_primary_context_current();
  {
    const ContextScope scope(context);
    EXPECT_EQ(current_context(), context.get());
  }
  EXPECT_EQ(current_context(), other);
}

// The model aborts if a resource of the destroyed context is released.
TEST(CudaWrapper, OwnersOutliveAResetAndLeaveTheNewContextAlone) {
  for (const bool restarts : {false, true}) {
    const CudaContext context = primary_context();
    const auto resources = one_of_each_resource(context);
    gpu_model::reset_device();
    if (restarts) primary_context();  // The new context has the same address.
    EXPECT_TRUE(context.is_destroyed());
    expect_refusal([&] { const ContextScope scope(context); }, "cudaDeviceReset");
  }
}

TEST(CudaWrapper, APeFinalizesAfterAReset) {
  for (const char* heap_kind : {"device", "sysmem"}) {
    primary_context();
    const ModelPe pe({.gpus_per_host = 3}, {{"NVSHMEM_HEAP_KIND", heap_kind}});
    pe.expect_reachable(pe.allocate(1 << 16) + (1 << 15));
    gpu_model::reset_device();
  }
}

}  // namespace
}  // namespace isomem::nvlink
