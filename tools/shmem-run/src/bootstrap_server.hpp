// shmem-run's side of the bootstrap: a launcher socket for each PE, and a StarServer for each init.
#pragma once

#include <isomem/support/star/server.hpp>
#include <map>

#include "process.hpp"

namespace isomem::run {

class BootstrapServer {
 public:
  BootstrapServer(support::EventLoop& loop, int pes, star::StarServer::Observer observer);

  // Call it once for each PE, in rank order. Returns the launcher socket that the PE inherits.
  Descriptor add_pe();

  void on_process_exit(int pe);

 private:
  struct Pe {
    support::AsyncDescriptor launcher_socket;
    uint64_t opens = 0;
    bool has_exited = false;
  };

  void await_connection(int pe);
  star::StarServer& server_for(uint64_t round);

  support::EventLoop& loop_;
  int count_;
  star::StarServer::Observer observer_;
  std::vector<Pe> pes_;
  // A PE's nth open goes to server n, since one PE may open again before another has closed.
  std::map<uint64_t, std::shared_ptr<star::StarServer>> servers_;
};

}  // namespace isomem::run
