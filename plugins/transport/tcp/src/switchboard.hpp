// Places and takes calls, and hands over one authenticated connection for each peer.
#pragma once

#include <isomem/abi/transport.h>

#include <chrono>
#include <functional>
#include <map>
#include <vector>

#include "handshake.hpp"
#include "socket.hpp"

namespace isomem::tcp {

class Switchboard {
 public:
  // Poller tags from here up are the switchboard's. Those below are free for ranks.
  static constexpr uint64_t kFirstTag = uint64_t{1} << 32;

  struct Listener {
    // The socket is still in the poller, under a tag that the listener must change.
    std::function<void(int32_t pe, std::unique_ptr<Socket>)> connected;
    std::function<void(int32_t pe, const std::string& cause)> failed;
  };

  Switchboard(const isomem_transport_args& args, const sockaddr_storage& interface,
              plugin::Poller& poller, Listener listener);

  sockaddr_storage address() const { return network_.address(); }
  // Ends in one call of the listener. Does nothing if that is under way or has happened.
  void connect(int32_t pe);
  void handle(uint64_t tag);
  bool idle() const { return calls_.empty() && redials_.empty(); }

 private:
  using Clock = std::chrono::steady_clock;
  enum class Standing : uint8_t { kUnknown, kCalling, kSettled };
  enum class Awaiting { kChallenge, kIntroduction, kVerdict };

  struct Call {
    std::unique_ptr<Socket> socket;
    Awaiting awaiting;
    Transcript transcript;
    Clock::time_point started = Clock::now();
    std::array<char, sizeof(Introduction)> input{};
    size_t filled = 0;

    bool incoming() const { return awaiting == Awaiting::kIntroduction; }
  };
  using Calls = std::map<uint64_t, Call>;  // By tag, so oldest first.

  void dial(int32_t pe);
  void take_calls();
  bool drop_oldest_stranger();
  void tick();
  void add(Call call);
  Calls::iterator hang_up(Calls::iterator call);
  void lose(Calls::iterator call, int error);
  void redial(int32_t pe, const char* cause_of_giving_up);
  void fail(int32_t pe, const std::string& cause);
  void settle(int32_t pe);
  void hand_over(Calls::iterator call, int32_t pe);

  template <class Record>
  void read(Calls::iterator call);
  void heard(Calls::iterator call, const Challenge& challenge);
  void heard(Calls::iterator call, const Introduction& introduction);
  void heard(Calls::iterator call, const Verdict& verdict);

  const isomem_transport_args& args_;
  const isomem_job& job_;
  plugin::Poller& poller_;
  Listener listener_;
  std::chrono::seconds patience_;
  Network network_;
  std::vector<Standing> standings_;
  Calls calls_;
  uint64_t next_tag_ = kFirstTag + 1;  // The first is the listening socket's.
  std::map<int32_t, Clock::time_point> redials_;
  std::map<int32_t, int> hang_ups_;
};

}  // namespace isomem::tcp
