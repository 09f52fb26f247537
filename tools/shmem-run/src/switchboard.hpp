// shmem-run's side of the bootstrap: a door for each PE, and a hub for each round of init.
#pragma once

#include "process.hpp"

#include <isomem/plugin/bootstrap/hub.hpp>

namespace isomem::run {

class Switchboard {
 public:
  Switchboard(int pes, bootstrap::Hub::Observer observer);

  // The end that the PE inherits.
  Descriptor make_door(int pe);

  // Readable when serve() has work.
  std::vector<pollfd> descriptors() const;
  void serve();

  // The PE's process has ended.
  void bury(int pe);

 private:
  struct Caller {
    Descriptor door;
    uint64_t opens = 0;
    bool buried = false;
  };

  void answer_door(int pe);
  bootstrap::Hub& hub_for(uint64_t round);

  std::vector<Caller> callers_;
  Descriptor doors_;  // An epoll set.
  bootstrap::Hub::Observer observer_;
  // A PE's nth open goes to hub n, since one PE may open again before another has closed.
  std::map<uint64_t, bootstrap::Hub> hubs_;
};

}  // namespace isomem::run
