#include "health/health.hpp"

#include <isomem/component/proxy.h>

#include <isomem/core/call/describe.hpp>
#include <isomem/support/pe_names.hpp>
#include <isomem/support/services.hpp>

#include "health/process_end.hpp"

namespace isomem::runtime {
namespace {

using namespace std::chrono_literals;

constexpr int kFailureStatus = 1;
constexpr auto kReceiptTime = 1s;

bool is_wait(const isomem_report& report) {
  return report.cause == ISOMEM_CAUSE_WAITING_VALUE ||
         report.cause == ISOMEM_CAUSE_WAITING_MEMBER || report.cause == ISOMEM_CAUSE_WAITING_PROXY;
}

}  // namespace

Health::Health(const Membership& members, Bootstrap& bootstrap)
    : services_(*members.job.services),
      bootstrap_(bootstrap),
      links_(members),
      roll_(members.me(), members.count()),
      stalls_(services_, links_, roll_, &last_call_) {}

void Health::attach(const isomem_state* host, isomem_proxy* proxy) {
  host_ = host;
  proxy_ = proxy;
  if (proxy == nullptr) return;
  for (const int32_t pe : roll_.failed_pes()) {
    isomem_proxy_fail_peer(proxy, pe, (support::pe_name(pe) + ' ' + roll_.fate(pe)).c_str());
  }
}

void Health::turn() {
  stops_.look(Clock::now());
  read_watch();
  const News news = links_.exchange();
  for (const Note& note : news.notes) hear(note);
  for (const Loss& loss : news.losses) hear(loss);
  for (auto event = bootstrap_.poll(); event.kind != ISOMEM_JOB_EVENT_NONE;
       event = bootstrap_.poll()) {
    hear(event);
  }

  const Clock::time_point now = Clock::now();
  for (const Failure& failure : roll_.suspicions_due(now)) {
    if (!leaving_since_ || roll_.is_present(failure.pe)) fail(failure, true);
  }
  if (bootstrap_.is_waiting() && !leaving_since_) {
    if (const auto failure = roll_.needs_everyone("the bootstrap", now)) fail(*failure, true);
  }
  if (on_duty_) links_.keep_watch_on(roll_.first_present(links_.me() + 1));
  if (auto caller = desk_.accept()) {
    stalls_.inspect([caller = std::make_shared<support::Descriptor>(std::move(*caller))](
                        const auto& text) { InspectionDesk::tell(*caller, text); });
  }
  if (stalls_.advance(now)) end_job(kFailureStatus);
}

Alarms Health::alarms() {
  Alarms alarms{.longest = 50ms};  // Kernels and the bootstrap have no way to wake a sleeper.
  alarms.add(desk_.descriptor());
  links_.add_alarms(alarms);
  return alarms;
}

void Health::read_watch() {
  watch_.drain([&](const isomem_report& report) {
    if (is_wait(report)) return record_wait(Wait(report, true, host_));
    if (report.cause == ISOMEM_CAUSE_GLOBAL_EXIT) end_job(static_cast<int>(report.values[0]));
    print(core::call_name(report) + " in a kernel: " + core::describe_cause(report));
    if (report.fatal != 0) end_job(kFailureStatus);
  });
  for (const isomem_report& report : watch_.stream_waits(Clock::now())) {
    record_wait(Wait(report, false, host_));
  }
  // While all PEs are there, a test that keeps failing is no sign of trouble.
  if (roll_.is_complete() || !on_duty_ || leaving_since_) return;
  for (Polls& polls : polls_) {
    if (const auto wait = polls.look(Clock::now(), host_)) record_wait(*wait);
  }
}

void Health::record_wait(Wait wait) {
  stops_.look(Clock::now());
  wait.stopped = stops_.between(wait.began(), wait.seen);
  stalls_.record(wait);
  if (roll_.is_complete()) return;
  if (const auto failure = roll_.needs_absent_pe(wait)) {
    fail(*failure, true);
    return abort_waits();  // The program may have resumed since it first heard of it.
  }
  tell_judge(wait);
}

// A process that uses a GPU has the driver's threads, so kernels are covered too.
void Health::tell_judge(const Wait& wait) {
  const auto tell = [&](uint32_t flags, std::chrono::nanoseconds waited) {
    const Note stuck{.kind = Note::Kind::kStuck,
                     .flags = flags,
                     .from = links_.me(),
                     .value = static_cast<uint64_t>(waited.count())};
    const int32_t first = roll_.first_present(0);
    return first == links_.me() ? judge(stuck) : links_.send(first, stuck);
  };
  if (wait.in_kernel || wait.has_limit() || !program_has_one_thread()) {
    one_thread_since_.reset();
  } else {
    if (!one_thread_since_) one_thread_since_ = Clock::now();
    const Clock::time_point from = std::max(wait.began(), *one_thread_since_);
    const Clock::duration waited = wait.seen - from - stops_.between(from, wait.seen);
    tell(Note::kHelpless, std::max(waited, Clock::duration::zero()));
  }
  tell(0, wait.waited());
}

void Health::judge(const Note& stuck) {
  const std::chrono::nanoseconds waited(stuck.value);
  if (stuck.has(Note::kHelpless)) {
    const std::optional<Failure> failure = roll_.record_stuck(stuck.from, waited, Clock::now());
    if (!failure) return;
    fail(*failure, true);
    links_.broadcast({Note::Kind::kGiveUp});
    return abort_waits();
  }
  constexpr auto kLongerThanAVerdictTakes = 5s;
  const Clock::duration standstill = roll_.record_waiting(stuck.from, waited, Clock::now());
  if (standstill >= stalls_.timeout()) {
    print(roll_.describe_standstill() + ". NVSHMEM_TIMEOUT ends the job");
    end_job(kFailureStatus);
  }
  if (standstill < kLongerThanAVerdictTakes || std::exchange(warned_of_standstill_, true)) return;
  support::log(services_, ISOMEM_LOG_WARN, "health",
               roll_.describe_standstill() +
                   ". The job goes on, as its own threads, kernels or limits may end those waits");
}

void Health::record_lost_requests(int32_t pe, const std::string& message) {
  if (!on_duty_ || leaving_since_) return;
  if (pe < 0 || pe >= links_.count() || pe == links_.me()) {
    print(message);
    end_job(kFailureStatus, message);
  }
  if (roll_.is_present(pe)) {
    roll_.suspect({pe, support::pe_name(pe) + " has died or is cut off (" + message + ")"},
                  Clock::now());
  } else {
    fail({pe,
          support::pe_name(pe) + ' ' + roll_.fate(pe) + ", but is still needed (" + message + ")"},
         true);
  }
}

// Unless this PE outlives failures, that caller is about to end the job.
void Health::record_lost_peers() {
  if (!outlives_ || proxy_ == nullptr) return;
  for (int32_t step = 0; step < links_.count(); ++step) {
    const int32_t pe =
        (links_.me() + step) % links_.count();  // If all are lost, the fault is here.
    if (const char* cause = isomem_proxy_peer_failure(proxy_, pe)) record_lost_requests(pe, cause);
  }
}

void Health::hear(const Note& note) {
  const Clock::time_point now = Clock::now();
  switch (note.kind) {
    case Note::Kind::kLeft:
      if (note.subject >= 0) roll_.record_leaving(note.subject, note.status, now);
      return;
    case Note::Kind::kFailed:
      if (note.subject >= 0) fail({note.subject, note.text()}, false);
      return;
    case Note::Kind::kStuck: return judge(note);
    case Note::Kind::kGiveUp: return abort_waits();
    case Note::Kind::kEnd:
      if (!note.text().empty())
        print(support::pe_name(note.from) + " ends the job: " + note.text());
      print_suspicions(note.status);
      end(note.status, false);
    default: return stalls_.hear(note);
  }
}

void Health::hear(const Loss& loss) {
  if (!on_duty_ || !roll_.is_present(loss.pe)) return;
  const Failure failure{loss.pe, support::pe_name(loss.pe) + ' ' + loss.cause};
  switch (loss.kind) {
    case Loss::Kind::kDied: return fail(failure, true);
    case Loss::Kind::kCutOff: return roll_.suspect(failure, Clock::now());
    case Loss::Kind::kExited:  // By _exit, as children of Python's multiprocessing do.
      roll_.record_leaving(loss.pe, 0, Clock::now());
      return links_.broadcast({.kind = Note::Kind::kLeft, .subject = loss.pe});
    case Loss::Kind::kNeverReached:
      if (std::exchange(warned_of_links_, true)) return;
      return support::log(services_, ISOMEM_LOG_WARN, "health",
                          failure.text + ", so this PE cannot watch it");
  }
}

void Health::hear(const isomem_job_event& event) {
  if (event.kind == ISOMEM_JOB_EVENT_EXIT) {
    print_suspicions(event.status);
    end(event.status, false);
  }
  if (event.kind == ISOMEM_JOB_EVENT_PEER_LOST && event.pe >= 0 && event.pe < links_.count()) {
    hear(Loss{event.pe, Loss::Kind::kCutOff, "has died"});
  }
}

void Health::fail(const Failure& failure, bool tell_others) {
  if (!on_duty_ || !roll_.record_failure(failure)) return;
  print(failure.text + (outlives_ ? "" : "; ending the job"));
  if (tell_others) {
    links_.proclaim(Note{.kind = Note::Kind::kFailed, .subject = failure.pe}.saying(failure.text));
  }
  if (!outlives_) end(kFailureStatus, false);
  if (proxy_ != nullptr) isomem_proxy_fail_peer(proxy_, failure.pe, failure.text.c_str());
  abort_waits();
}

void Health::abort_waits() {
  if (!on_duty_ || !outlives_) return;
  watch_.abort_host(true);
  abort_kernels(true);
}

void Health::resume() {
  watch_.abort_host(false);
  abort_kernels(false);
}

void Health::fail_unless_outliving(const std::string& cause) {
  if (outlives_) return;
  print(cause);
  end_job(kFailureStatus, cause);
}

void Health::abort_kernels(bool abort) {
  watch_.abort_kernels(abort);
  // The driver may be stuck.
  if (release_) run_briefly([release = release_, abort] { release(abort); });
}

void Health::print(const std::string& text) const {
  support::log(services_, kLogError, "health", text);
}

// A job that ends badly has no time left in which a suspect could clear itself. Returns the last.
std::string Health::print_suspicions(int status) {
  std::string last;
  if (status == 0 || !on_duty_) return last;
  for (const Failure& failure : roll_.suspicions_due(Clock::time_point::max())) {
    print(last = failure.text);
  }
  return last;
}

void Health::announce_leaving(int status) {
  leaving_since_ = Clock::now();
  serves_until_all_left_ =
      status == 0 && host_ != nullptr && (host_->flags & ISOMEM_STATE_PROXY) != 0;
  links_.proclaim({.kind = Note::Kind::kLeft, .subject = links_.me(), .status = status});
}

// Over a network, a PE's memory and its unsent puts go with its process.
bool Health::must_linger() const {
  if (!leaving_since_) return false;
  const bool recently = Clock::now() - *leaving_since_ < 2 * kReceiptTime;
  if (recently && links_.awaits_receipts()) return true;
  for (int32_t pe = 0; serves_until_all_left_ && pe < links_.count(); ++pe) {
    if (pe != links_.me() && roll_.is_present(pe) && (recently || links_.reaches(pe))) return true;
  }
  return false;
}

void Health::end_job(int status, std::string cause) {
  const std::string suspicion = print_suspicions(status);
  if (cause.empty()) cause = suspicion;
  links_.proclaim(Note{.kind = Note::Kind::kEnd, .status = status}.saying(cause));
  end(status, true);
}

void Health::exchange_until(Clock::time_point deadline, bool or_confirmed) {
  do {
    links_.exchange();
    if (or_confirmed && !links_.awaits_receipts()) return;
    Alarms alarms{.longest = 10ms};
    links_.add_alarms(alarms);
    alarms.sleep();
  } while (Clock::now() < deadline);
}

void Health::end(int status, bool through_bootstrap) {
  exchange_until(Clock::now() + kReceiptTime, true);
  flush_output();
  // Peers need a moment to flush, since a launcher that sees the first PE go may kill the rest.
  // The PE that began it goes first, since some launchers take its status.
  if (links_.count() > 1) exchange_until(Clock::now() + (through_bootstrap ? 100ms : 200ms), false);
  if (through_bootstrap) run_briefly([&] { bootstrap_.end_job(status); });
  // Under MPS a process should not go while its kernels spin. They stop last, because the program
  // sees that as an error.
  abort_kernels(true);
  exchange_until(Clock::now() + 20ms, false);
  flush_output();
  _exit(status);
}

}  // namespace isomem::runtime
