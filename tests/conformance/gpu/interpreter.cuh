// Makes a kernel that takes steps, and a table of its functions. The includer defines NAMES, a list
// from the catalogue, and TABLE, the name of the function that gives the table.
#include "catalogue/names.hpp"
#include "catalogue/operands.hpp"
#include "gpu/kernels.hpp"

#ifndef NAMES  // An editor has opened this header by itself.
#define NAMES BARRIERS(THREAD)
#define TABLE example_table
#endif

namespace conformance {
namespace {

// As separate functions these compile in linear time. Inlined into one, they take far longer.
#define ENTRY(form, name, stem, op, variant, T, result, arguments)               \
  __device__ __noinline__ uint64_t call_##name([[maybe_unused]] const Call& c) { \
    return result(name arguments);                                               \
  }
NAMES
#undef ENTRY

#define ENTRY(form, name, ...) index_##name,
enum { NAMES };
#undef ENTRY

__device__ __noinline__ uint64_t dispatch(int index, const Call& call) {
#define ENTRY(form, name, ...) \
  case index_##name: return call_##name(call);
  switch (index) {
    NAMES
    default: __trap();
  }
#undef ENTRY
  return 0;
}

__device__ void pause_for(uint64_t nanoseconds) {
  const long long end = clock64() + static_cast<long long>(2 * nanoseconds);  // At about 2 GHz.
  while (clock64() < end) __nanosleep(200);
}

// The group's last thread is delayed, and copies the first byte. So an API call that fails to
// synchronise its group on entry or exit reads stale data.
__device__ void copy_or_delay(const Step& step, unsigned rank, unsigned width) {
  if (rank == width - 1) pause_for(step.action == kDelay ? 1000 * step.call.value : 1000);
  auto* to = static_cast<char*>(step.call.dest);
  const auto* from = static_cast<const char*>(step.call.source);
  const size_t bytes = step.call.count;
  for (size_t i = width - 1 - rank; i < bytes; i += width) to[i] = from[i];
}

__device__ bool needs_sync(const Step& before, const Step& step) {
  return before.form != step.form || (before.action < 0 && step.action < 0) ||
         before.repetition.every_group || step.repetition.every_group;
}

__device__ unsigned group_width(Form form, unsigned threads) {
  if (form == Form::kThread) return 1;
  if (form == Form::kWarp) return min(threads, 32U);
  return form == Form::kWarpgroup ? 128 : threads;
}

// The block's last whole thread, warp or warpgroup takes a step, which catches code that assumes
// that its group begins at thread 0.
__global__ void __launch_bounds__(1024) interpret(Step* steps, int count) {
  const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
  const unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  for (int i = 0; i < count; ++i) {
    Step& step = steps[i];
    if (i > 0 && needs_sync(steps[i - 1], step)) __syncthreads();
    const unsigned width = group_width(step.form, threads);
    const unsigned group = thread / width;
    const unsigned groups = threads / width;
    if (step.repetition.every_group ? group >= groups : group != groups - 1) continue;
    if (step.action < 0) {
      copy_or_delay(step, thread % width, width);
      continue;
    }
    Call call = step.call;
    call.dest = static_cast<char*>(call.dest) + group * step.repetition.spacing;
    call.source = static_cast<char*>(call.source) + group * step.repetition.spacing;
    unsigned long long sum = 0;
    for (unsigned turn = 0; turn < step.repetition.repeats; ++turn)
      sum += dispatch(step.action, call);
    if (sum != 0) atomicAdd_system(&step.result, sum);
  }
}

void launch(Step* steps, int count, Shape block, void* stream) {
  interpret<<<1, dim3(block.x, block.y, block.z), 0, static_cast<cudaStream_t>(stream)>>>(steps,
                                                                                          count);
}

#define ENTRY(form, name, stem, op, variant, T, result, arguments) \
  {#name, stem, Form::form, Op::op, Variant::variant, kType<T>, nullptr, launch, index_##name},
const Function kFunctions[] = {NAMES};
#undef ENTRY

}  // namespace

Table TABLE() { return {kFunctions, sizeof kFunctions / sizeof(Function)}; }

}  // namespace conformance
