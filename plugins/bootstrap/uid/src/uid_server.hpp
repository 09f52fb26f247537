// Accepts and authenticates the PEs of the ids that this process has made, and runs a StarServer
// for each id. All ids share one thread, and one listening socket for each address.
#pragma once

#include <isomem/support/star/server.hpp>
#include <list>
#include <map>
#include <mutex>

#include "protocol.hpp"

namespace isomem::bootstrap {

class UidServer {
 public:
  // The API has no call that frees an id, so the server lasts as long as the process.
  static UidServer& of_this_process();

  // Whether this process is the id's server. It does not start one.
  static bool is_serving(const ServerAddress& server);

  // Accepts PEs for `id` from now on. Port 0 asks for any port, and the result has the real one.
  ServerAddress serve(const UniqueId& id, Hmac hmac);

 private:
  struct Listener;
  struct Client;

  // An id that some of its PEs have yet to join.
  struct PendingJob {
    UniqueId id;
    Hmac hmac;
    std::shared_ptr<star::StarServer> star;  // Made when the first PE joins.
    int32_t joined = 0;
  };

  void start_thread();
  std::shared_ptr<Listener> listen(const Address& address);
  void await_client(const std::shared_ptr<Listener>& listener);
  void accept_client(const std::shared_ptr<Listener>& listener);
  void start_handshake(support::Descriptor socket);
  void authenticate(Client& client);
  void add_to_job(PendingJob& job, Client& client);

  const pid_t process_ = ::getpid();
  support::EventLoop loop_;
  std::list<std::weak_ptr<Client>> unauthenticated_;  // Oldest first. Only the thread uses it.

  std::mutex mutex_;  // Guards the members below.
  bool has_thread_ = false;
  std::map<Address, std::shared_ptr<Listener>> listeners_;  // By the address that was asked for.
  std::map<uint64_t, PendingJob> pending_jobs_;             // By ServerAddress::job.
};

}  // namespace isomem::bootstrap
