// A mixture-of-experts layer whose experts are spread over the PEs. moe.hpp describes the layer.
//
// Dispatch sends each token to its experts' PEs, and combine brings the answers home. How many go
// where is decided on the GPU, anew in each step, and the host never learns it. One warp sends one
// token with one put-with-signal, and the signals are all the synchronisation that there is.
//
// Kernels of many blocks only send or compute, and the waiting is left to kernels of one block. A
// grid that spins would need a collective launch, and could keep out PEs that share its GPU.
//
//   shmem-run -n 4 moe_dispatch
#include <nvshmem.h>
#include <nvshmemx.h>

#include <cstddef>
#include <cstdint>

#include "job.hpp"
#include "moe.hpp"

namespace {

using namespace moe;

constexpr int kThreads = 256;

// What one PE sends another in a step. Entry i describes the token in slot i.
struct Manifest {
  uint64_t tokens_ever;  // In this step and all before it.
  int count;
  struct Entry {
    int choice;
    int expert;
  } entries[kChoices];
};

// Each PE has an inbox for each sender, so a sender can number the slots without asking.
//
// No barrier guards them. A sender fills the slots again only after it has all its answers, which
// were made from them. But it may be a step ahead of the receiver, though not two, as it needs the
// receiver's manifests in turn. So there is one manifest for odd steps and one for even.
struct Inbox {
  uint64_t tokens_ever;       // A signal: each token adds 1.
  uint64_t manifest_step[2];  // Signals: the step whose manifest has arrived.
  Manifest manifests[2];
  Token slots[kChoices];
};

struct Address {
  int pe;
  int slot;
};

struct Layer {
  Token* tokens;       // [token]
  Address* addresses;  // [choice]
  Manifest* outgoing;  // [receiver]
  Inbox* inboxes;      // [sender]
  Token* answers;      // [choice]
  uint64_t* answered;  // [token], signals: each answer adds 1.
  Token* output;       // [token]
};

__device__ int warp_in_grid() { return (blockIdx.x * blockDim.x + threadIdx.x) / kWarp; }

// One block, with a thread for each choice, gives each a slot in its expert's PE.
__global__ void route(Layer layer, int step) {
  const int pes = nvshmem_n_pes();
  for (int pe = threadIdx.x; pe < pes; pe += blockDim.x) layer.outgoing[pe].count = 0;
  __syncthreads();

  const int choice = threadIdx.x;
  const int expert = gate(choice, step, nvshmem_my_pe(), pes);
  Manifest& manifest = layer.outgoing[expert % pes];
  const int slot = atomicAdd(&manifest.count, 1);
  manifest.entries[slot] = {choice, expert};
  layer.addresses[choice] = {expert % pes, slot};
  __syncthreads();

  for (int pe = threadIdx.x; pe < pes; pe += blockDim.x) {
    layer.outgoing[pe].tokens_ever += layer.outgoing[pe].count;
  }
}

// A warp for each choice, and then one for each PE's manifest.
__global__ void dispatch(Layer layer, int step) {
  Inbox* mine = &layer.inboxes[nvshmem_my_pe()];  // The same address names it on every PE.
  if (const int choice = warp_in_grid(); choice < kChoices) {
    const Address to = layer.addresses[choice];
    nvshmemx_putmem_signal_warp(&mine->slots[to.slot], &layer.tokens[choice / kChoicesPerToken],
                                sizeof(Token), &mine->tokens_ever, 1, NVSHMEM_SIGNAL_ADD, to.pe);
  } else if (const int pe = choice - kChoices; pe < nvshmem_n_pes()) {
    const Manifest* manifest = &layer.outgoing[pe];
    const size_t bytes = offsetof(Manifest, entries) + manifest->count * sizeof(Manifest::Entry);
    nvshmemx_putmem_signal_warp(&mine->manifests[step % 2], manifest, bytes,
                                &mine->manifest_step[step % 2], step, NVSHMEM_SIGNAL_SET, pe);
  }
}

// A signal orders only its own put. The manifest may overtake the tokens, so it says how many of
// them to wait for.
__global__ void await_tokens(Layer layer, int step) {
  for (int pe = threadIdx.x; pe < nvshmem_n_pes(); pe += blockDim.x) {
    Inbox& from = layer.inboxes[pe];
    nvshmem_signal_wait_until(&from.manifest_step[step % 2], NVSHMEM_CMP_GE, step);
    nvshmem_signal_wait_until(&from.tokens_ever, NVSHMEM_CMP_GE,
                              from.manifests[step % 2].tokens_ever);
  }
}

// Replaces each token that has arrived by its expert's answer. A model has matrix products here.
__global__ void run_experts(Layer layer, int step) {
  Inbox& from = layer.inboxes[blockIdx.y];
  const Manifest& manifest = from.manifests[step % 2];
  for (int slot = blockIdx.x; slot < manifest.count; slot += gridDim.x) {
    const Expert expert(manifest.entries[slot].expert);
    for (int at = threadIdx.x; at < kPacks; at += blockDim.x) {
      Pack pack = from.slots[slot].packs[at];
      for (auto& lane : pack.lanes) lane = __float2bfloat16(expert(__bfloat162float(lane)));
      from.slots[slot].packs[at] = pack;
    }
  }
}

// A warp for each slot. Neighbouring warps answer different PEs, so that all links are busy at
// once.
__global__ void send_answers(Layer layer, int step) {
  const int pe = warp_in_grid() % nvshmem_n_pes();
  const int slot = warp_in_grid() / nvshmem_n_pes();
  const Inbox& from = layer.inboxes[pe];
  const Manifest& manifest = from.manifests[step % 2];
  if (slot >= manifest.count) return;
  const int choice = manifest.entries[slot].choice;
  nvshmemx_putmem_signal_warp(&layer.answers[choice], &from.slots[slot], sizeof(Token),
                              &layer.answered[choice / kChoicesPerToken], 1, NVSHMEM_SIGNAL_ADD,
                              pe);
}

__global__ void await_answers(Layer layer, int step) {
  nvshmem_signal_wait_until(&layer.answered[threadIdx.x], NVSHMEM_CMP_GE, step * kChoicesPerToken);
}

// A block for each token.
__global__ void combine(Layer layer) {
  const int token = blockIdx.x;
  for (int at = threadIdx.x; at < kPacks; at += blockDim.x) {
    float sums[kLanes] = {};
    for (int nth = 0; nth < kChoicesPerToken; ++nth) {
      const int choice = token * kChoicesPerToken + nth;
      const Pack answer = layer.answers[choice].packs[at];
      for (int lane = 0; lane < kLanes; ++lane) {
        sums[lane] += weight(choice) * __bfloat162float(answer.lanes[lane]);
      }
    }
    Pack pack;
    for (int lane = 0; lane < kLanes; ++lane) pack.lanes[lane] = __float2bfloat16(sums[lane]);
    layer.output[token].packs[at] = pack;
  }
}

int blocks_for(int warps) { return (warps * kWarp + kThreads - 1) / kThreads; }

}  // namespace

int main() {
  Job job;
  const Layer layer{job.allocate<Token>(kTokens),    job.allocate<Address>(kChoices),
                    job.allocate<Manifest>(job.pes), job.allocate<Inbox>(job.pes),
                    job.allocate<Token>(kChoices),   job.allocate<uint64_t>(kTokens),
                    job.allocate<Token>(kTokens)};
  const std::vector<Token> tokens = make_tokens(job.me);
  job.copy(layer.tokens, tokens.data(), kTokens);

  const dim3 expert_grid((kChoices + job.pes - 1) / job.pes, job.pes);
  return run_steps(
      job, "moe_dispatch",
      [&](int step) {
        route<<<1, kChoices, 0, job.stream>>>(layer, step);
        dispatch<<<blocks_for(kChoices + job.pes), kThreads, 0, job.stream>>>(layer, step);
        await_tokens<<<1, kWarp, 0, job.stream>>>(layer, step);
        run_experts<<<expert_grid, kThreads, 0, job.stream>>>(layer, step);
        send_answers<<<blocks_for(kChoices * job.pes), kThreads, 0, job.stream>>>(layer, step);
        await_answers<<<1, kTokens, 0, job.stream>>>(layer, step);
        combine<<<kTokens, kThreads, 0, job.stream>>>(layer);
      },
      [&](int step) {
        return count_errors(tokens, job.download(layer.output, kTokens), step, job.me, job.pes);
      });
}
