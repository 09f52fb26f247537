// shmem-run's side of the bootstrap: a launcher socket for each PE, and a StarServer for each init.
#pragma once

#include <isomem/support/star/launcher_socket.hpp>
#include <isomem/support/star/server.hpp>
#include <map>

#include "process.hpp"

namespace isomem::run {

class BootstrapServer {
 public:
  BootstrapServer(support::EventLoop& loop, int pes, star::StarServer::Observer observer)
      : loop_(loop), count_(pes), observer_(std::move(observer)) {}

  // Call it once for each PE, in rank order. Returns the launcher socket that the PE inherits.
  Descriptor add_pe() {
    auto [ours, theirs] = star::socket_pair();
    pes_.push_back({support::AsyncDescriptor(loop_, ours.release())});
    await_connection(static_cast<int>(pes_.size()) - 1);
    return std::move(theirs);
  }

  void on_process_exit(int pe) {
    pes_[pe].has_exited = true;
    pes_[pe].launcher_socket.close();
    for (const auto& [round, server] : servers_) server->on_process_exit(pe);
  }

 private:
  struct Pe {
    support::AsyncDescriptor launcher_socket;
    uint64_t opens = 0;
    bool has_exited = false;
  };

  void await_connection(int pe) {
    support::when_readable(pes_[pe].launcher_socket, [this, pe] {
      Pe& sender = pes_[pe];
      auto connection = star::receive_connection(sender.launcher_socket.native_handle());
      if (!connection) return sender.launcher_socket.close();
      if (connection->is_open()) server_for(sender.opens++).add_client(pe, std::move(*connection));
      await_connection(pe);
    });
  }

  star::StarServer& server_for(uint64_t round) {
    std::erase_if(servers_, [](const auto& entry) { return entry.second->have_all_left(); });
    std::shared_ptr<star::StarServer>& server = servers_[round];
    if (server) return *server;
    server = std::make_shared<star::StarServer>(loop_, count_, observer_);
    for (int pe = 0; pe < count_; ++pe) {
      if (pes_[pe].has_exited) server->on_process_exit(pe);
    }
    return *server;
  }

  support::EventLoop& loop_;
  int count_;
  star::StarServer::Observer observer_;
  std::vector<Pe> pes_;
  // A PE's nth open goes to server n, since one PE may open again before another has closed.
  std::map<uint64_t, std::shared_ptr<star::StarServer>> servers_;
};

}  // namespace isomem::run
