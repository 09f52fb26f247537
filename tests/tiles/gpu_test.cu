// The tile calls in kernels: every name on random cases, and the ways in which programs write them.
#define CUTLASS_ENABLED  // With the headers in stand_in/.

#include "../../sdk/examples/gpu.hpp"
#include "every_name.cuh"

namespace isomem::tiles {

constexpr size_t kArenaBytes = 4 << 20;

// Elements are kept as T, and given to the calls as Named.
template <class T, class Named = T>
struct Conversion {
  using Type = T;
  using Element = Named;
  static float widen(T value) { return static_cast<float>(value); }
  static T narrow(float value) { return T(value); }
};

// Each PE gathers 32 floats from shared memory, and gets most of the last PE's back there.
__global__ void through_shared_memory(float* symmetric, float* result) {
  using namespace nvshmemx;
  __shared__ float staged[32];
  staged[threadIdx.x] = static_cast<float>(100 * nvshmem_my_pe() + threadIdx.x);
  const Tensor mine(&staged[0],
                    make_layout(make_shape(ConstInt<32>{}), make_stride(ConstInt<1>{})));
  const Tensor all(symmetric, make_layout(make_shape(32 * nvshmem_n_pes()), make_stride(1U)));
  using Mine = cuda::std::remove_const_t<decltype(mine)>;
  int status = tile_allgather_warp<Mine, decltype(all), None, kPush>(NVSHMEM_TEAM_WORLD, mine, all,
                                                                     {}, {}, 0);
  staged[threadIdx.x] = -1;
  status |= tile_collective_wait_warp<kPush>(NVSHMEM_TEAM_WORLD, 0);

  using Columns = Layout<shape<ConstInt<4>, ConstInt<8>>, stride<ConstInt<1>, ConstInt<4>>>;
  const Tensor<const float, Columns> last(symmetric + 32 * (nvshmem_n_pes() - 1), {});
  const Tensor<float, Columns> back(&staged[0], {});
  status |= tile_get_warp<decltype(last), decltype(back), shape<size_t, int>, PEER_PULL_NBI>(
      last, back, {0, 10}, {~size_t{0}, 17}, 0, 0);
  result[threadIdx.x] = staged[threadIdx.x];
  atomicOr_system(&statuses, status);
}

// Only PE 0 passes a bad flag, but every PE must get the error.
__global__ void refused(Matrix<float> tile) {
  const int status = nvshmemx::tile_sum_reduce_block<Matrix<float>, Matrix<float>, None, kPull>(
      NVSHMEM_TEAM_WORLD, tile, tile, {}, {}, nvshmem_my_pe() == 0);
  atomicOr_system(&statuses, status == NVSHMEMX_ERROR_INVALID_VALUE ? 0 : -1);
}

class Suite {
 public:
  int run() {
    using Half = Conversion<half>;
    using BFloat16 = Conversion<__nv_bfloat16>;
    check_refusal();
    check_form<Thread_sum, Half>(Combine::kSum);
    check_form<Thread_min, Conversion<float>>(Combine::kMin);
    check_form<Thread_max, BFloat16>(Combine::kMax);
    check_form<Warp_sum, BFloat16>(Combine::kSum);
    check_form<Warp_min, Half>(Combine::kMin);
    check_form<Warp_max, Conversion<float>>(Combine::kMax);
    check_form<Warpgroup_sum, Conversion<half, cutlass::half_t>>(Combine::kSum);
    check_form<Warpgroup_min, Conversion<__nv_bfloat16, cutlass::bfloat16_t>>(Combine::kMin);
    check_form<Warpgroup_max, Half>(Combine::kMax);
    check_form<Block_sum, Conversion<float>>(Combine::kSum);
    check_form<Block_min, BFloat16>(Combine::kMin);
    check_form<Block_max, Half>(Combine::kMax);
    for (const Operation operation : kOperations)
      check_case<Block_sum, Conversion<float>>(Combine::kSum, operation, {2048, 24});
    check_shared_memory();
    check_a_team_for_each_block();
    printf("PE %d: %d of %d checks failed\n", me_, failures_, checks_);
    return failures_;
  }

 private:
  template <class T>
  void upload(const std::vector<T>& values) {
    CUDA_CHECK(cudaMemcpy(arena_, values.data(), values.size() * sizeof(T), cudaMemcpyDefault));
    CUDA_CHECK(cudaDeviceSynchronize());
    nvshmem_barrier_all();
  }

  // Also waits until no peer reads the arena any more.
  template <class T>
  std::vector<T> download(const void* from, size_t count) {
    CUDA_CHECK(cudaGetLastError());
    CUDA_CHECK(cudaDeviceSynchronize());
    std::vector<T> values(count);
    CUDA_CHECK(cudaMemcpy(values.data(), from, count * sizeof(T), cudaMemcpyDefault));
    nvshmem_barrier_all();
    return values;
  }

  void expect(bool holds, const std::string& what) {
    int status = 0;
    CUDA_CHECK(cudaMemcpyFromSymbol(&status, statuses, sizeof status));
    ++checks_;
    if (holds && status == 0) return;
    if (++failures_ <= 10) printf("PE %d, status %d: %s\n", me_, status, what.c_str());
  }

  template <class Form, class Conversion>
  void check_case(Combine combine, Operation operation, Size size = {}) {
    using Element = typename Conversion::Element;
    const Case c = random_case(operation, pes_, ++seed_, size);
    if (c.arena * sizeof(Element) > kArenaBytes) return expect(false, "too many PEs for this test");
    const Reference<Conversion> reference{c, combine};
    upload(reference.before(me_));
    make_call<Form><<<1, Form::kThreads>>>(TileRequest{operation, c.members[me_], seed_ % 2 == 0},
                                           static_cast<Element*>(arena_),
                                           static_cast<Element*>(result_), c.arena);
    const int64_t wrong =
        reference.first_wrong(me_, download<typename Conversion::Type>(result_, c.arena));
    expect(wrong < 0, std::string(Form::kName) + ", element " + std::to_string(wrong) + " of " +
                          describe(c, me_));
  }

  // Each operation gets two cases that have a root and no clipping, and two of any kind.
  template <class Form, class Conversion>
  void check_form(Combine combine) {
    const auto is_plain = [&](const Case& c) { return !c.clips && c.members[0].other < pes_; };
    for (const Operation operation : kOperations) {
      for (int turn = 0; turn < 4; ++turn) {
        while (turn < 2 && !is_plain(random_case(operation, pes_, seed_ + 1))) seed_ += 2;
        check_case<Form, Conversion>(combine, operation);
      }
    }
  }

  void check_refusal() {
    const std::vector<float> ones(64, 1);
    upload(ones);
    refused<<<1, 64>>>({static_cast<float*>(arena_), {{8, 8}, {8, 1}}});
    expect(download<float>(arena_, ones.size()) == ones, "a refused call");
  }

  void check_shared_memory() {
    through_shared_memory<<<1, 32>>>(static_cast<float*>(arena_), static_cast<float*>(result_));
    std::vector<float> wanted(32, -1);
    for (int at = 0; at < 28; ++at) wanted[at] = static_cast<float>(100 * (pes_ - 1) + at);
    expect(download<float>(result_, wanted.size()) == wanted, "tiles in shared memory");
  }

  // With five rows for four blocks, the last block's extent is -1. Every PE but the last is the
  // root of its own tile of one matrix.
  void check_a_team_for_each_block() {
    constexpr int kBlocks = 4;
    constexpr int64_t kRows = 5;
    constexpr int64_t kColumns = 1000;
    nvshmem_team_t teams[kBlocks];
    for (nvshmem_team_t& team : teams) {
      nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, pes_, nullptr, 0, &team);
    }
    CUDA_CHECK(cudaMemcpy(result_, teams, sizeof teams, cudaMemcpyDefault));

    const int64_t pitch = kColumns * pes_;
    const int64_t half_way = kRows * pitch;
    Case c{Operation::kRooted, 1, false, false, 2 * half_way, 0, {}};
    for (int pe = 0; pe < pes_; ++pe) {
      const View source{pe * kColumns, {kRows, kColumns}, {pitch, 1}};
      const View dest{half_way + source.first, {kRows, kColumns}, {pitch, 1}};
      c.members.push_back({source, dest, {0, 0}, {kRows, kColumns}, pe + 1 < pes_ ? pe : pes_});
    }
    const Reference<Conversion<float>> reference{c, Combine::kSum};
    upload(reference.before(me_));
    float* const from = static_cast<float*>(arena_) + me_ * kColumns;
    rooted_sum<<<kBlocks, 512>>>(from, from + half_way, {kRows, kColumns}, {pitch, 1},
                                 c.members[me_].other, static_cast<nvshmem_team_t*>(result_));
    expect(reference.first_wrong(me_, download<float>(arena_, c.arena)) < 0,
           "a team for each block");
    for (const nvshmem_team_t team : teams) nvshmem_team_destroy(team);
  }

  const int me_ = nvshmem_my_pe();
  const int pes_ = nvshmem_n_pes();
  void* const arena_ = nvshmem_malloc(kArenaBytes);
  void* const result_ = nvshmem_malloc(kArenaBytes);
  uint32_t seed_ = 0;
  int checks_ = 0;
  int failures_ = 0;
};

}  // namespace isomem::tiles

int main() {
  const int gpus = count_gpus_or_skip();
  nvshmem_init();
  CUDA_CHECK(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus));
  const int failures = isomem::tiles::Suite().run();
  nvshmem_finalize();
  return failures == 0 ? 0 : 1;
}
