// The neighbour aggregation of a graph neural network, in the manner of GraphSAGE.
//
// The vertices' features are too many for one GPU, so they are dealt out over the PEs. Each step
// takes a batch of vertices, samples some neighbours of each, and averages their features. Which
// rows it needs is known only inside the kernel, so the kernel fetches them itself, with gets.
// Their owners take no part: nothing is requested, packed or waited for.
//
//   shmem-run -n 4 gnn_gather
#include <nvshmem.h>

#include <vector>

#include "job.hpp"
#include "random.hpp"

namespace {

constexpr int kVertices = 1 << 20;
constexpr int kMaxNeighbours = 50;
constexpr int kFeatures = 128;
constexpr int kBatch = 8192;  // Vertices a step, on each PE.
constexpr int kFanOut = 15;   // Neighbours sampled for each.
constexpr int kThreads = 256;
constexpr int kParts = kFeatures / kWarp;  // The features of a row that one thread handles.

// Vertex v is row v / pes of PE v % pes. A PE holds the edges of its own vertices, as compressed
// sparse rows, and they lead anywhere.
struct Graph {
  int rows;
  const int* first_edge;
  const int* neighbours;

  __host__ __device__ int batch_row(int step, int member) const {
    return random_below(rows, step, member);
  }

  __host__ __device__ int sample_neighbour(int row, int step, int sample) const {
    const int degree = first_edge[row + 1] - first_edge[row];
    return neighbours[first_edge[row] + random_below(degree, row, step * kFanOut + sample)];
  }
};

// Whole numbers, so that sums are exact.
__host__ __device__ float feature_of(int vertex, int feature) {
  return random_below(1000, vertex, feature);
}

__global__ void fill_features(float* features) {
  const int vertex = blockIdx.x * nvshmem_n_pes() + nvshmem_my_pe();
  features[size_t{blockIdx.x} * kFeatures + threadIdx.x] = feature_of(vertex, threadIdx.x);
}

// One warp for each member of the batch. The kernel waits for no other PE's kernel, so it is
// launched like any other, with a grid of any size.
__global__ void aggregate(Graph graph, const float* features, float* means, int step) {
  const int member = (blockIdx.x * blockDim.x + threadIdx.x) / kWarp;
  const int lane = threadIdx.x % kWarp;
  const int pes = nvshmem_n_pes();
  const int row = graph.batch_row(step, member);
  const int sampled = lane < kFanOut ? graph.sample_neighbour(row, step, lane) : 0;

  // Each thread gets single numbers, straight into registers, so no row is stored on the way.
  // Neighbouring lanes get neighbouring numbers, which lets the hardware merge their loads.
  float sums[kParts] = {};
  for (int sample = 0; sample < kFanOut; ++sample) {
    const int vertex = __shfl_sync(~0u, sampled, sample);
    const float* from = features + size_t{kFeatures} * (vertex / pes) + lane;
    float got[kParts];  // Getting all before using any lets the loads overlap.
    for (int part = 0; part < kParts; ++part) {
      got[part] = nvshmem_float_g(from + part * kWarp, vertex % pes);
    }
    for (int part = 0; part < kParts; ++part) sums[part] += got[part];
  }
  for (int part = 0; part < kParts; ++part) {
    means[member * kFeatures + part * kWarp + lane] = sums[part] / kFanOut;
  }
}

// The host works out each feature from its formula, and so fetches nothing.
size_t count_errors(const Graph& graph, const std::vector<float>& means, int step) {
  size_t errors = 0;
  for (int member = 0; member < kBatch; ++member) {
    float sums[kFeatures] = {};
    for (int sample = 0; sample < kFanOut; ++sample) {
      const int vertex = graph.sample_neighbour(graph.batch_row(step, member), step, sample);
      for (int feature = 0; feature < kFeatures; ++feature) {
        sums[feature] += feature_of(vertex, feature);
      }
    }
    for (int feature = 0; feature < kFeatures; ++feature) {
      errors += means[member * kFeatures + feature] != sums[feature] / kFanOut;
    }
  }
  return errors;
}

}  // namespace

int main() {
  Job job;
  std::vector<int> first_edge{0};
  std::vector<int> neighbours;
  for (int vertex = job.me; vertex < kVertices; vertex += job.pes) {
    const int degree = 1 + random_below(kMaxNeighbours, vertex, 0);
    for (int edge = 1; edge <= degree; ++edge) {
      neighbours.push_back(random_below(kVertices, vertex, edge));
    }
    first_edge.push_back(neighbours.size());
  }
  const Graph on_host{static_cast<int>(first_edge.size()) - 1, first_edge.data(),
                      neighbours.data()};

  // No other PE reads the edges, and their number differs between PEs: they go in private memory.
  int* edges = nullptr;
  CUDA_CHECK(cudaMalloc(&edges, (first_edge.size() + neighbours.size()) * sizeof(int)));
  job.copy(edges, first_edge.data(), first_edge.size());
  job.copy(edges + first_edge.size(), neighbours.data(), neighbours.size());
  const Graph graph{on_host.rows, edges, edges + first_edge.size()};

  const size_t most_rows = (kVertices + job.pes - 1) / job.pes;
  float* features = job.allocate<float>(most_rows * kFeatures);
  float* means = job.allocate<float>(kBatch * kFeatures);
  fill_features<<<graph.rows, kFeatures, 0, job.stream>>>(features);

  const int status = run_steps(
      job, "gnn_gather",
      [&](int step) {
        aggregate<<<kBatch * kWarp / kThreads, kThreads, 0, job.stream>>>(graph, features, means,
                                                                          step);
      },
      [&](int step) {
        return count_errors(on_host, job.download(means, kBatch * kFeatures), step);
      });
  CUDA_CHECK(cudaFree(edges));
  return status;
}
