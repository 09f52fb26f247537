// The socket on which this process talks PMI-1 with its launcher.
#pragma once

#include "reply.hpp"

#include <isomem/support/deadline.hpp>

#include <mutex>

namespace isomem::bootstrap {

// It does not own the socket: the program's MPI may use it too, and closes it in MPI_Finalize.
class PmiConnection {
 public:
  explicit PmiConnection(int socket);

  // Any thread may send. `fields` is what follows "cmd=".
  void send(const std::string& fields);

  // Returns nothing if the deadline or a signal comes first.
  std::optional<Reply> receive(support::Deadline deadline);

 private:
  void require_open() const;

  int socket_;
  std::string identity_;
  std::mutex sending_;
  std::string received_;
};

}  // namespace isomem::bootstrap
