// How software NICs reach each other: one batch of packets and its answer at a time, over a local
// socket that is named after the GID.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <vector>

namespace soft_nic {

struct Packet {
  struct {
    uint8_t opcode;
    bool fenced;
    uint8_t syndrome;  // Zero, or why it failed.
    uint32_t from_queue;
    uint32_t to_queue;
    uint32_t first_packet;  // Of the connection.
    uint32_t key;
    uint64_t address;
    uint64_t bytes;
    uint64_t operand;
    uint64_t compare;
  } header{};
  std::vector<char> payload;
};

using Batch = std::vector<Packet>;

// Each gives a descriptor, or -1.
int listen_as(const ibv_gid& gid);
int accept_own_user(int listener);
int connect_to(const ibv_gid& gid);

// Both are false if the peer is gone.
bool send_batch(int socket, const Batch& batch);
bool receive_batch(int socket, Batch& batch);

}  // namespace soft_nic
