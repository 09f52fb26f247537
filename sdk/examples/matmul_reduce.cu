// A matrix product fused with its reduction: a transformer's linear layer under tensor parallelism.
//
// The product is Y = X * transpose(W). Each PE holds some of the columns of X and of W, so what it
// can compute is one term of all of Y. The terms must be summed, and each PE is to end with some
// rows of the sum. A product and then a reduce-scatter would leave first the links idle, and then
// the tensor cores. Here a block sends each tile as it finishes it, while other blocks multiply.
//
// No block ever waits, so the grid may be of any size and PEs may share a GPU. The owner of a tile
// sums it at once if the other terms have come. If not, it goes on, and sums it after the barrier.
//
//   shmem-run -n 4 matmul_reduce
#include <nvshmem.h>
#include <nvshmemx.h>

#include <cstdint>
#include <vector>

#include "job.hpp"
#include "random.hpp"
#include "tile_product.cuh"

namespace {

constexpr int kRows = 2048;     // Of X and Y: a batch of tokens.
constexpr int kColumns = 4096;  // Of Y, and the rows of W.
constexpr int kDepth = 4096;    // The columns of X and of W.
constexpr int kBatches = 3;     // Steps take them in turn, so that a stale tile would be wrong.

// Y is stored tile by tile. A panel is a row of tiles, and each PE owns some whole panels.
constexpr int kPanels = kRows / kTileSide;
constexpr int kTilesPerPanel = kColumns / kTileSide;
constexpr int kTiles = kPanels * kTilesPerPanel;

__host__ __device__ int first_tile(int pe, int pes) { return kPanels * pe / pes * kTilesPerPanel; }
__device__ int owner_of(int tile, int pes) {
  return ((tile / kTilesPerPanel + 1) * pes - 1) / kPanels;
}
int first_column(int pe, int pes) { return kDepth / kSliceDepth * pe / pes * kSliceDepth; }

// One made-up matrix holds W and then each batch's X. Small whole numbers make every sum exact.
constexpr int kInputRows = kColumns + kBatches * kRows;
__host__ __device__ int first_row_of_x(int step) { return kColumns + step % kBatches * kRows; }
__host__ __device__ int input_at(int row, int column) { return random_below(7, row, column) - 3; }

struct Layer {
  int depth;          // How many columns this PE holds.
  half* inputs;       // [row][column]
  Tile* outbox;       // [tile]: this PE's terms.
  Tile* inbox;        // [own tile][step % 2][sender]
  uint64_t* arrived;  // [own tile], signals: each term adds 1.
  bool* is_late;      // [own tile]
  Tile* output;       // [own tile]

  // A PE may send the next step's terms while their owner still sums this step's late ones.
  __device__ Tile* terms(int place, int step) const {
    return &inbox[(place * 2 + step % 2) * nvshmem_n_pes()];
  }
};

__global__ void fill_inputs(Layer layer, int first) {
  for (int column = threadIdx.x; column < layer.depth; column += blockDim.x) {
    layer.inputs[blockIdx.x * layer.depth + column] = input_at(blockIdx.x, first + column);
  }
}

// Always in the order of the PEs, so that the sum does not depend on who was first.
__device__ void sum_terms(Tile* sum, const Tile* terms, int pes) {
  constexpr int kVectors = sizeof(Tile) / sizeof(float4);
  for (int at = threadIdx.x; at < kVectors; at += kTileThreads) {
    float4 total{};
    for (int pe = 0; pe < pes; ++pe) {
      const float4 term = reinterpret_cast<const float4*>(terms[pe].cells)[at];
      total = {total.x + term.x, total.y + term.y, total.z + term.z, total.w + term.w};
    }
    reinterpret_cast<float4*>(sum->cells)[at] = total;
  }
}

// A block for each tile. A PE starts with the next PE's tiles and ends with its own. So the PEs
// send to different owners at any moment, and the others' terms have had time to arrive.
__global__ void __launch_bounds__(kTileThreads, 2) multiply_and_reduce(Layer layer, int step) {
  const int me = nvshmem_my_pe();
  const int pes = nvshmem_n_pes();
  const int tile = (first_tile(me + 1, pes) + blockIdx.x) % kTiles;
  const int owner = owner_of(tile, pes);
  const int place = tile - first_tile(owner, pes);
  Tile* terms = layer.terms(place, step);

  const int row_of_x = first_row_of_x(step) + tile / kTilesPerPanel * kTileSide;
  const int row_of_w = tile % kTilesPerPanel * kTileSide;
  multiply_tile(owner == me ? &terms[me] : &layer.outbox[tile],
                layer.inputs + row_of_x * layer.depth, layer.inputs + row_of_w * layer.depth,
                layer.depth);

  if (owner != me) {
    // With _nbi the block need not wait for a network to take the tile.
    nvshmemx_putmem_signal_nbi_block(&terms[me], &layer.outbox[tile], sizeof(Tile),
                                     &layer.arrived[place], 1, NVSHMEM_SIGNAL_ADD, owner);
    return;
  }
  // One thread tests for the whole block, so that all agree.
  if (threadIdx.x == 0) {
    layer.is_late[place] =
        !nvshmem_uint64_test(&layer.arrived[place], NVSHMEM_CMP_GE, step * (pes - 1));
  }
  __syncthreads();
  if (!layer.is_late[place]) sum_terms(&layer.output[place], terms, pes);
}

__global__ void reduce_late_tiles(Layer layer, int step) {
  const int place = blockIdx.x;
  if (!layer.is_late[place]) return;
  sum_terms(&layer.output[place], layer.terms(place, step), nvshmem_n_pes());
}

// Freivalds's check: for a random vector v, Y * v must equal X * (transpose(W) * v). That takes the
// host only products with a vector. No element of v is zero, so one wrong cell always shows.
size_t count_wrong_rows(const std::vector<Tile>& output, int first_row, int step) {
  std::vector<double> v(kColumns);
  std::vector<double> wv(kDepth);
  for (int row = 0; row < kColumns; ++row) {
    v[row] = 1 + random_below(1 << 20, kInputRows + step, row);
    for (int column = 0; column < kDepth; ++column) wv[column] += input_at(row, column) * v[row];
  }
  size_t errors = 0;
  for (size_t row = 0; row < output.size() / kTilesPerPanel * kTileSide; ++row) {
    double expected = 0;
    for (int column = 0; column < kDepth; ++column) {
      expected += input_at(first_row_of_x(step) + first_row + row, column) * wv[column];
    }
    double found = 0;
    for (int column = 0; column < kColumns; ++column) {
      const Tile& tile = output[row / kTileSide * kTilesPerPanel + column / kTileSide];
      found += tile.cells[row % kTileSide * kTileSide + column % kTileSide] * v[column];
    }
    errors += found != expected;
  }
  return errors;
}

}  // namespace

int main() {
  Job job;
  const int first = first_column(job.me, job.pes);
  const int own_tiles = first_tile(job.me + 1, job.pes) - first_tile(job.me, job.pes);
  // Symmetric allocations are the same size on all PEs, so each has room for the largest share.
  const int most_depth = kDepth / job.pes + kSliceDepth;
  const int most_tiles = (kPanels + job.pes - 1) / job.pes * kTilesPerPanel;
  const Layer layer{first_column(job.me + 1, job.pes) - first,
                    job.allocate<half>(kInputRows * most_depth),
                    job.allocate<Tile>(kTiles),
                    job.allocate<Tile>(most_tiles * 2 * job.pes),
                    job.allocate<uint64_t>(most_tiles),
                    job.allocate<bool>(most_tiles),
                    job.allocate<Tile>(most_tiles)};
  fill_inputs<<<kInputRows, kTileThreads, 0, job.stream>>>(layer, first);

  return run_steps(
      job, "matmul_reduce",
      [&](int step) {
        multiply_and_reduce<<<kTiles, kTileThreads, 0, job.stream>>>(layer, step);
        nvshmemx_barrier_all_on_stream(job.stream);  // Completes every PE's puts.
        reduce_late_tiles<<<most_tiles, kTileThreads, 0, job.stream>>>(layer, step);
      },
      [&](int step) {
        const int first_row = first_tile(job.me, job.pes) / kTilesPerPanel * kTileSide;
        return count_wrong_rows(job.download(layer.output, own_tiles), first_row, step);
      });
}
