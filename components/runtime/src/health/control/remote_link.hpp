// Control messages between hosts. They have their own endpoint, so a stuck proxy cannot block them.
#pragma once

#include <isomem/abi/transport.h>

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <set>

#include "health/control/control_message.hpp"

namespace isomem::runtime {

class RemoteLink {
 public:
  // Collective.
  RemoteLink(const isomem_job& job, int32_t node_rank);
  RemoteLink(const RemoteLink&) = delete;
  RemoteLink& operator=(const RemoteLink&) = delete;

  void send(const ControlMessage& message);
  // Never blocks.
  void exchange(ControlEvents& events);

  // Returns a descriptor to sleep on, or -1 if there is work to do.
  int descriptor();

 private:
  using Address = std::array<uint8_t, ISOMEM_TRANSPORT_ADDRESS_BYTES>;

  void receive(int32_t pe, const void* data, size_t bytes);
  void submit();

  const isomem_transport_plugin* plugin_ = nullptr;
  isomem_transport_args args_;
  std::vector<Address> addresses_;
  std::map<uint64_t, ControlMessage> in_flight_;  // By cookie.
  std::deque<uint64_t> unsubmitted_;
  uint64_t next_cookie_ = 0;
  std::vector<ControlMessage> received_;
  std::set<int32_t> heard_from_;
  std::shared_ptr<isomem_transport> endpoint_;
};

}  // namespace isomem::runtime
