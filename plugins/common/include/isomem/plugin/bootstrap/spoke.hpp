// A PE's end of its connection to a Hub.
#pragma once

#include <isomem/plugin/bootstrap/channel.hpp>
#include <isomem/plugin/bootstrap/patience.hpp>
#include <isomem/plugin/bootstrap/table.hpp>

#include <atomic>
#include <mutex>

namespace isomem::bootstrap {

class Spoke final : public isomem_bootstrap {
 public:
  // `hub_name` is for messages.
  Spoke(Descriptor socket, int32_t my_rank, int32_t pes, std::string hub_name,
        const Patience& patience)
      : channel_(std::move(socket), kMaxGatheredBytes),
        hub_name_(std::move(hub_name)),
        patience_(patience) {
    rank = my_rank;
    count = pes;
  }

  ~Spoke() override {
    support::ignore_errors([&] {
      send(encode({Kind::kGoodbye}));
      if (host_ == rank) linger([] { return false; });
    });
  }

  // Says which PE's process holds the hub, so that losing the hub is losing that PE.
  void set_host(int32_t pe) {
    host_ = pe;
    hub_name_ = name_pe(pe);
  }

  // An allgather that is part of open, and so goes on with the wait that `patience` was timing.
  void meet(const void* mine, void* all, size_t bytes) {
    if (bytes > kMaxRecordBytes || bytes * count > kMaxGatheredBytes) {
      throw support::Error(
          ISOMEM_ERROR_INVALID_VALUE,
          "a bootstrap record of " + std::to_string(bytes) + " bytes is too large");
    }
    const std::lock_guard lock(receiving_);
    if (failure_) throw support::Error(*failure_);
    result_ = {static_cast<char*>(all), bytes * count};
    answer_due_ = kNever;
    giving_up_ = false;
    send(encode({Kind::kRecord}, {static_cast<const char*>(mine), bytes}));
    while (result_ && !failure_) {
      await_hub(std::min(patience_.next_look(), answer_due_));
      receive();
      if (result_) mind_the_time();
    }
    if (std::exchange(result_, std::nullopt) && failure_) throw support::Error(*failure_);
  }

  void allgather(const void* mine, void* all, size_t bytes) override {
    patience_.begin(kGathering);
    meet(mine, all, bytes);
  }

  void end_job(int status) override {
    send(encode({.kind = Kind::kEndJob, .value = status}));
    linger([&] { return ended_.load(); });
  }

  isomem_job_event poll() override {
    receive_unless_busy();
    const std::lock_guard lock(sharing_);
    return events_given_ < events_.size() ? events_[events_given_++] : isomem_job_event{};
  }

 private:
  static constexpr std::chrono::seconds kAnswerTime{2};

  void send(Encoded frame) {
    const std::lock_guard lock(sharing_);
    channel_.send(std::move(frame));
  }

  void await_hub(Clock::time_point deadline) {
    std::unique_lock lock(sharing_);
    channel_.flush();
    const short events = channel_.has_unsent() ? POLLIN | POLLOUT : POLLIN;
    lock.unlock();
    wait_for(channel_.descriptor(), events, deadline);
  }

  // Waits a little for the hub to act on what was just sent.
  template <class Predicate>
  void linger(Predicate&& done) {
    const Clock::time_point deadline = Clock::now() + 2 * kAnswerTime;
    while (connected_ && !done() && Clock::now() < deadline) {
      await_hub(Clock::now() +
                std::chrono::milliseconds(5));  // Another thread may take the answer.
      receive_unless_busy();
    }
  }

  // Only the hub knows who is missing, and it may itself be what has stopped.
  void mind_the_time() {
    if (patience_.has_stalled()) {
      send(encode({Kind::kAsk}));
      answer_due_ = Clock::now() + kAnswerTime;
    }
    if (patience_.has_run_out()) {
      send(encode({Kind::kGiveUp}, patience_.timeout_text()));
      answer_due_ = Clock::now() + kAnswerTime;
      giving_up_ = true;
    }
    if (Clock::now() < answer_due_) return;
    answer_due_ = kNever;
    const std::string whom = hub_name_ + ", which does not answer";
    if (giving_up_) return fail(ISOMEM_ERROR_TIMED_OUT, patience_.timeout_text() + whom);
    patience_.warn(whom);
  }

  // A thread in allgather receives for all.
  void receive_unless_busy() {
    const std::unique_lock lock(receiving_, std::try_to_lock);
    if (lock) receive();
  }

  void receive() {
    if (!connected_) return;
    try {
      if (channel_.receive([&](const Frame& frame) { handle(frame); })) return;
    } catch (const support::Error& failure) {
      fail(failure.status(), std::string(failure.what()) + " from " + hub_name_);
    }
    fail(ISOMEM_ERROR_PEER_FAILED,
         host_ >= 0 ? went_away(host_) : "lost the connection to " + hub_name_);
    if (host_ >= 0 && !closing_ && !ended_) note({ISOMEM_JOB_EVENT_PEER_LOST, host_, 0});
    connected_ = false;
  }

  void handle(const Frame& frame) {
    if (frame.pe < 0 || frame.pe >= count) throw unexpected();
    switch (frame.kind) {
      case Kind::kGathered:
        if (!result_ || frame.body.size() != result_->bytes) throw unexpected();
        frame.body.copy(result_->data, result_->bytes);
        return result_.reset();
      case Kind::kMissing:
        if (!giving_up_) answer_due_ = kNever;
        if (result_ && !frame.body.empty()) patience_.warn(std::string(frame.body));
        return;
      case Kind::kFailed:
        if (frame.value == ISOMEM_OK) throw unexpected();
        return fail(frame.value, std::string(frame.body));
      case Kind::kEnded:
        note({ISOMEM_JOB_EVENT_EXIT, frame.pe, frame.value});
        ended_ = true;
        return;
      case Kind::kLost: return note({ISOMEM_JOB_EVENT_PEER_LOST, frame.pe, 0});
      case Kind::kClosing: closing_ = true; return;
      default: throw unexpected();
    }
  }

  static support::Error unexpected() {
    return {ISOMEM_ERROR_NETWORK, "an unexpected bootstrap message arrived"};
  }

  void fail(isomem_status status, const std::string& cause) {
    if (!failure_) failure_.emplace(status, cause);
  }

  void note(const isomem_job_event& event) {
    const std::lock_guard lock(sharing_);
    if (event.pe != rank) events_.push_back(event);
  }

  struct Result {
    char* data;
    size_t bytes;
  };

  Channel channel_;
  std::string hub_name_;
  int32_t host_ = -1;
  Patience patience_;
  std::atomic<bool> connected_ = true;
  std::atomic<bool> ended_ = false;

  std::mutex receiving_;          // Guards the channel's input, and this group.
  std::optional<Result> result_;  // Where the awaited result goes.
  std::optional<support::Error> failure_;
  Clock::time_point answer_due_ = kNever;
  bool giving_up_ = false;
  bool closing_ = false;

  std::mutex sharing_;  // Guards the channel's output, and this group. Never held in a wait.
  std::vector<isomem_job_event> events_;
  size_t events_given_ = 0;
};

}  // namespace isomem::bootstrap
