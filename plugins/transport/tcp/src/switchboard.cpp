#include "switchboard.hpp"

#include <isomem/plugin/transport/table.hpp>

namespace isomem::tcp {
namespace {

using namespace std::chrono_literals;

constexpr size_t kSpareCalls = 64;  // Beyond those that the job's own PEs may have under way.
constexpr int kCallsPerTurn = 16;
constexpr auto kRedialDelay = 200ms;

// A new socket's buffer has room for a whole record, so a short write is a failure.
template <class Record>
bool say(Socket& socket, const Record& record) {
  const std::span bytes(reinterpret_cast<const char*>(&record), sizeof record);
  return socket.write({&bytes, 1}).bytes == sizeof record;
}

}  // namespace

Switchboard::Switchboard(const isomem_transport_args& args, const sockaddr_storage& interface,
                         plugin::Poller& poller, Listener listener)
    : args_(args),
      job_(*args.job),
      poller_(poller),
      listener_(std::move(listener)),
      patience_(plugin::link_timeout(*job_.services)),
      network_(interface, patience_.count()),
      standings_(job_.world->count) {
  poller_.add(network_.descriptor(), kFirstTag);
}

void Switchboard::connect(int32_t pe) {
  if (standings_[pe] != Standing::kUnknown) return;
  standings_[pe] = Standing::kCalling;
  dial(pe);
}

void Switchboard::dial(int32_t pe) {
  int error = 0;
  auto socket = network_.dial(plugin::address_of<sockaddr_storage>(args_, pe), error);
  if (!socket) return fail(pe, "connect: " + error_text(error));
  add({std::move(socket), Awaiting::kChallenge, {job_.world->rank, pe, fresh_nonce()}});
}

void Switchboard::handle(uint64_t tag) {
  if (tag == plugin::Poller::kTick) return tick();
  if (tag == kFirstTag) return take_calls();
  const auto call = calls_.find(tag);
  if (call == calls_.end()) return;
  switch (call->second.awaiting) {
    case Awaiting::kChallenge: return read<Challenge>(call);
    case Awaiting::kIntroduction: return read<Introduction>(call);
    case Awaiting::kVerdict: return read<Verdict>(call);
  }
}

void Switchboard::take_calls() {
  for (int turn = 0; turn < kCallsPerTurn; ++turn) {
    int error = 0;
    std::unique_ptr<Socket> socket = network_.accept(error);
    // The kernel looks for a free descriptor first, so only the first turn proves a caller.
    if (error != 0 && turn == 0 && !drop_oldest_stranger()) {
      throw support::Error(ISOMEM_ERROR_NETWORK,
                           "accept: " + error_text(error) + "; raise `ulimit -n`");
    }
    if (!socket) return;
    if (calls_.size() >= 2 * standings_.size() + kSpareCalls) drop_oldest_stranger();
    const Challenge challenge{kProtocol, fresh_nonce()};
    if (!say(*socket, challenge)) continue;
    add({std::move(socket),
         Awaiting::kIntroduction,
         {.callee = job_.world->rank, .callee_nonce = challenge.nonce}});
  }
}

// A PE that is dropped by mistake calls again.
bool Switchboard::drop_oldest_stranger() {
  const auto oldest =
      std::ranges::find_if(calls_, [](auto& call) { return call.second.incoming(); });
  if (oldest == calls_.end()) return false;
  hang_up(oldest);
  return true;
}

void Switchboard::tick() {
  poller_.take_tick();
  const Clock::time_point now = Clock::now();
  for (auto call = calls_.begin(); call != calls_.end();) {
    const bool silent = call->second.incoming() && now - call->second.started > patience_;
    call = silent ? hang_up(call) : std::next(call);
  }
  for (auto next = redials_.begin(); next != redials_.end();) {
    const auto [pe, due] = *next++;
    if (due > now) continue;
    redials_.erase(pe);
    dial(pe);
  }
  if (idle()) poller_.tick_every(std::chrono::milliseconds(patience_) / 8);  // For the links.
}

void Switchboard::add(Call call) {
  poller_.add(call.socket->descriptor(), next_tag_);
  calls_.emplace(next_tag_++, std::move(call));
  poller_.tick_every(kRedialDelay);
}

Switchboard::Calls::iterator Switchboard::hang_up(Calls::iterator call) {
  poller_.remove(call->second.socket->descriptor());
  return calls_.erase(call);
}

void Switchboard::lose(Calls::iterator call, int error) {
  const bool incoming = call->second.incoming();
  const int32_t pe = call->second.transcript.callee;
  hang_up(call);
  if (incoming) return;
  if (error != kEndOfStream && error != ECONNRESET)
    return fail(pe, "connect: " + error_text(error));
  redial(pe, "it keeps hanging up on our proof of the job's secret");
}

void Switchboard::redial(int32_t pe, const char* cause_of_giving_up) {
  if (++hang_ups_[pe] * kRedialDelay > patience_ / 2) return fail(pe, cause_of_giving_up);
  redials_[pe] = Clock::now() + kRedialDelay;
}

void Switchboard::fail(int32_t pe, const std::string& cause) {
  settle(pe);
  listener_.failed(pe, cause);
}

// Gives up our own attempts to reach `pe`.
void Switchboard::settle(int32_t pe) {
  standings_[pe] = Standing::kSettled;
  redials_.erase(pe);
  hang_ups_.erase(pe);
  const auto own = std::ranges::find_if(calls_, [pe](auto& call) {
    return !call.second.incoming() && call.second.transcript.callee == pe;
  });
  if (own != calls_.end()) hang_up(own);
}

void Switchboard::hand_over(Calls::iterator call, int32_t pe) {
  std::unique_ptr<Socket> socket = std::move(call->second.socket);
  calls_.erase(call);
  settle(pe);
  socket->tolerate_stopped_peer();
  listener_.connected(pe, std::move(socket));
}

// Reads no further than the record's end, since frames may follow it.
template <class Record>
void Switchboard::read(Calls::iterator call) {
  Call& state = call->second;
  static_assert(sizeof(Record) <= sizeof state.input);
  const Transfer got =
      state.socket->read({state.input.data() + state.filled, sizeof(Record) - state.filled});
  if (got.error != 0) return lose(call, got.error);
  state.filled += got.bytes;
  if (state.filled < sizeof(Record)) return;
  state.filled = 0;
  Record record;
  std::memcpy(&record, state.input.data(), sizeof record);
  heard(call, record);
}

void Switchboard::heard(Calls::iterator call, const Challenge& challenge) {
  Transcript& transcript = call->second.transcript;
  if (challenge.protocol != kProtocol) {
    return fail(transcript.callee, "what answers there is not this version of the tcp transport");
  }
  transcript.callee_nonce = challenge.nonce;
  call->second.awaiting = Awaiting::kVerdict;
  const Introduction introduction{transcript.caller, transcript.caller_nonce,
                                  support::sign_record(job_, transcript)};
  if (!say(*call->second.socket, introduction)) lose(call, ECONNRESET);
}

void Switchboard::heard(Calls::iterator call, const Introduction& introduction) {
  Transcript& transcript = call->second.transcript;
  const int32_t pe = transcript.caller = introduction.caller;
  transcript.caller_nonce = introduction.nonce;
  if (size_t(pe) >= standings_.size() || pe == transcript.callee ||
      !support::is_signed(job_, transcript, introduction.signature)) {
    job_.services->log(job_.services->context, ISOMEM_LOG_INFO, "transport",
                       "tcp: dropped a connection that did not prove the job's secret");
    hang_up(call);
    return;
  }
  // Of two calls that cross, the lower rank's is kept.
  const bool welcome = standings_[pe] == Standing::kUnknown ||
                       (standings_[pe] == Standing::kCalling && pe < transcript.callee);
  transcript.claim = welcome ? Claim::kWelcome : Claim::kCrossed;
  const Verdict verdict{transcript.claim, support::sign_record(job_, transcript)};
  if (say(*call->second.socket, verdict) && welcome) return hand_over(call, pe);
  hang_up(call);
}

void Switchboard::heard(Calls::iterator call, const Verdict& verdict) {
  Transcript& transcript = call->second.transcript;
  const int32_t pe = transcript.callee;
  transcript.claim = verdict.claim;
  if (verdict.claim == Claim::kCalling ||
      !support::is_signed(job_, transcript, verdict.signature)) {
    return fail(pe, "what answers there does not hold the job's secret");
  }
  if (verdict.claim == Claim::kWelcome) return hand_over(call, pe);
  // Should its call never come, ours finds out why.
  hang_up(call);
  redial(pe, "it turns us down, and cannot reach us");
}

}  // namespace isomem::tcp
