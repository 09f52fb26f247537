// A strict model of an mlx5 NIC. It knows the layouts from rdma-core's header alone, and does
// nothing until a doorbell rings.
#pragma once

#include <infiniband/mlx5dv.h>

#include <list>
#include <mutex>
#include <thread>

#include "bus.hpp"
#include "wire.hpp"

namespace soft_nic {

struct CompletionQueue {
  ibv_cq verbs;
  mlx5_cqe64* entries;
  uint32_t count;
  uint32_t written = 0;
  int users = 0;
};

struct QueuePair {
  ibv_qp verbs;
  CompletionQueue* completions;
  char* entries;
  uint32_t count;
  __be32* records;
  uint64_t* doorbell;  // Its own word, since memory, unlike a register, keeps only the last write.
  ibv_qp_attr path{};
  uint16_t taken = 0;
  uint16_t rung = 0;
};

class Device {
 public:
  explicit Device(const ibv_gid& gid);
  ~Device();

  uint64_t* new_doorbell();

  // The library's calls hold both locks. The first keeps the sender out between two batches.
  std::mutex sending;
  std::mutex mutex;
  Bus bus;
  std::list<QueuePair> queues;

 private:
  // What the sender keeps of a request until it is answered.
  struct Sent {
    bool signalled;
    mlx5_wqe_data_seg result;
  };

  void send_all(const std::stop_token& stop);
  void hear_doorbell(QueuePair& queue);
  void send_some(QueuePair& queue);
  uint8_t decode(const QueuePair& queue, uint16_t index, Packet& packet, Sent& sent);
  uint8_t decode_source(const char* segment, uint32_t segments, Packet& packet);
  void exchange(const ibv_gid& peer, Batch& batch);
  void complete(QueuePair& queue, const Packet& packet, const Sent& sent);

  void serve_all(const std::stop_token& stop);
  void serve(Batch& batch);
  const Region* admit(Packet& packet);
  void carry_out(Packet& packet, const Region& region);

  int listener_;
  std::map<uint64_t, int> sockets_;
  std::vector<std::unique_ptr<uint64_t, void (*)(void*)>> doorbell_pages_;
  size_t doorbells_ = 0;
  std::jthread server_;
  std::jthread sender_;
};

}  // namespace soft_nic
