// isomem.hpp in kernels and on streams.
#include "../../sdk/examples/gpu.hpp"
#include "elements.hpp"

namespace isomem::tests {

constexpr nvshmem_team_t kWorld = NVSHMEM_TEAM_WORLD;

__device__ int failures;

#define EXPECT_EACH(elements, count, value)                                 \
  for (size_t at = 0; at < (count); ++at) {                                 \
    if ((elements)[at] == (value)) continue;                                \
    printf("PE %d, line %d: element %d is wrong\n", me, __LINE__, int(at)); \
    ++failures;                                                             \
    break;                                                                  \
  }

// The group is the whole block. Its first thread fills and checks.
template <class On>
__global__ void transfer_and_move(On on, SymmetricView<ThreeBytes> source_view, ThreeBytes* dest,
                                  uint64_t* signal) {
  using T = ThreeBytes;
  const int me = nvshmem_my_pe();
  const int pes = nvshmem_n_pes();
  const int next = (me + 1) % pes;
  const int previous = (me + pes - 1) % pes;
  const size_t count = source_view.size() / pes;
  const size_t checked = threadIdx.x == 0 ? count : 0;
  const T* const source = source_view.data();
  contribute(source_view.data(), checked * pes, me);
  sync(on, kWorld);

  put(on, dest, source, count, next);
  get(on, dest + count, source, count, next);
  put_signal(on, dest + 2 * count, source, count, signal, 1, NVSHMEM_SIGNAL_SET, next);
  nvshmem_signal_wait_until(signal, NVSHMEM_CMP_EQ, 1);
  EXPECT_EACH(dest + 2 * count, checked, contribution<T>(previous, at))
  barrier(on, kWorld);
  EXPECT_EACH(dest, checked, contribution<T>(previous, at))
  EXPECT_EACH(dest + count, checked, contribution<T>(next, at))
  fcollect(on, kWorld, dest, source, count);
  EXPECT_EACH(dest, checked * pes, contribution<T>(at / count, at % count))
  scatter(on, kWorld, dest, source, count, pes - 1);
  EXPECT_EACH(dest, checked, contribution<T>(pes - 1, me * count + at))
}

template <class T>
__global__ void fill(SymmetricView<T> source) {
  contribute(source.data(), source.size(), nvshmem_my_pe());
}

template <class T>
__global__ void expect_merged(SymmetricView<const T> dest, size_t first) {
  const int me = nvshmem_my_pe();
  EXPECT_EACH(dest, dest.size(), merged<T>(nvshmem_n_pes(), first + at))
}

template <class On, class T>
__global__ void reduce_in_kernel(On on, SymmetricView<T> dest, const T* source) {
  const auto merge = [](const T& a, const T& b) { return T::merge(a, b); };
  static_assert(detail::type_id<std::remove_const_t<decltype(merge)>>() == 0);
  if (reduce(on, kWorld, dest.data(), source, dest.size(), merge) != 0) ++failures;
}

template <class On>
void check_transfers(On on, int threads) {
  const int pes = nvshmem_n_pes();
  SymmetricArray<ThreeBytes> source(37 * pes);
  auto dest = SymmetricArray<ThreeBytes>::zeroed(37 * (pes + 3));
  auto signal = SymmetricArray<uint64_t>::zeroed(1);
  transfer_and_move<<<1, threads>>>(on, source, dest.data(), signal.data());
  CUDA_CHECK(cudaDeviceSynchronize());
}

// `run` reduces its source, and returns the index of the first element that it leaves in dest.
template <class T, class Run>
void check_reduction(Run run) {
  for (const size_t count : {1, 65, 5001}) {
    SymmetricArray<T> source(count * nvshmem_n_pes());
    auto dest = SymmetricArray<T>::zeroed(count);
    fill<T><<<1, 1>>>(source);
    CUDA_CHECK(cudaDeviceSynchronize());
    const size_t first = run(dest.view(), source.data());
    CUDA_CHECK(cudaDeviceSynchronize());
    expect_merged<T><<<1, 1>>>(dest, first);
    CUDA_CHECK(cudaDeviceSynchronize());
  }
}

template <class T, class On>
void check_in_kernel(On on, int threads) {
  check_reduction<T>([=](SymmetricView<T> dest, const T* source) {
    reduce_in_kernel<<<1, threads>>>(on, dest, source);
    return 0;
  });
}

template <class T, class On, class Operator>
void check_from_host(On on, Operator op) {
  check_reduction<T>([=](SymmetricView<T> dest, const T* source) {
    reducescatter(on, kWorld, dest.data(), source, dest.size(), op);
    return nvshmem_my_pe() * dest.size();
  });
}

void check_all() {
  check_transfers(on_thread, 1);
  check_transfers(on_warp, 32);
  check_transfers(on_block, 96);
  check_in_kernel<ThreeBytes>(on_thread, 1);
  check_in_kernel<Frozen>(on_warp, 32);
  check_in_kernel<OverAligned>(on_block, 96);

  // The result is right only if the captured value arrives.
  const uint32_t one = nvshmem_n_pes() > 0 ? 1 : 0;
  check_from_host<LoosePair>(on_host, [=] __host__ __device__(LoosePair a, LoosePair b) {
    return LoosePair{{a.words[0] + b.words[0] * one, a.words[1] + b.words[1] * one}};
  });
  check_from_host<Frozen>(on_stream(nullptr), Merge());
}

}  // namespace isomem::tests

int main() try {
  const int gpus = count_gpus_or_skip();
  nvshmem_init();
  CUDA_CHECK(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus));
  isomem::tests::check_all();
  int failures = 0;
  CUDA_CHECK(cudaMemcpyFromSymbol(&failures, isomem::tests::failures, sizeof failures));
  printf("PE %d: %d failures\n", nvshmem_my_pe(), failures);
  nvshmem_finalize();
  return failures == 0 ? 0 : 1;
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
