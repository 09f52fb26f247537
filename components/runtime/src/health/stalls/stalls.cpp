#include "health/stalls/stalls.hpp"

#include <bit>
#include <charconv>
#include <isomem/core/call/call.hpp>
#include <isomem/support/services.hpp>

namespace isomem::runtime {
namespace {

using namespace std::chrono_literals;

constexpr auto kAnswerTime = 1500ms;

// Zero means never.
std::chrono::duration<double> seconds_setting(const isomem_services& services, const char* name) {
  const std::string text = support::setting(services, name).value_or("0");
  double seconds = 0;
  std::from_chars(text.data(), text.data() + text.size(), seconds);
  return seconds > 0 ? std::chrono::duration<double>(seconds)
                     : std::chrono::duration<double>::max();
}

}  // namespace

Stalls::Stalls(const isomem_services& services, Links& links, const Roll& roll,
               const char* const* last_call)
    : services_(services),
      links_(links),
      roll_(roll),
      last_call_(last_call),
      stall_after_(seconds_setting(services, "NVSHMEM_STALL_SECONDS")),
      timeout_(seconds_setting(services, "NVSHMEM_TIMEOUT")) {}

void Stalls::note_gpu(bool shares_by_mps) {
  cuda_ = {support::setting(services_, "CUDA_MODULE_LOADING") != "EAGER", shares_by_mps,
           support::setting(services_, "CUDA_DEVICE_MAX_CONNECTIONS")};
}

void Stalls::record(const Wait& wait) {
  waits_.record(wait);
  // A program may work between its tests. Health ends the job if all PEs do nothing else.
  const bool fatal = !wait.is_poll && wait.waited() >= timeout_;
  if (!fatal && (wait.waited() < stall_after_ || waits_.is_reported(wait))) return;
  if (intent_ && (intent_->fatal || !fatal)) return;
  if (intent_)
    std::erase_if(surveys_, [&](const Survey& old) { return old.id == intent_->survey; });
  // The delay lets waits that began a little later show, and low ranks go first, so that few ask.
  intent_ = {wait, fatal,
             wait.seen + 500ms + 100ms * std::bit_width(static_cast<uint32_t>(links_.me()))};
}

bool Stalls::report_alone(const Wait& wait) const {
  const bool fatal = wait.waited() >= timeout_;
  const std::chrono::nanoseconds between_reports(uint64_t{core::StallTimer::kTicksPerReport}
                                                 << core::StallTimer::kTickShift);
  const auto overdue = wait.waited() - stall_after_;
  if (!fatal && (overdue < 0s || overdue >= between_reports)) return false;
  support::log(services_, fatal ? kLogError : ISOMEM_LOG_WARN, "health",
               "stall: after main has returned, " + wait.describe() +
                   ". This PE no longer watches the others; call nvshmem_finalize in main");
  return fatal;
}

Standing Stalls::own_standing(const Note& question) {
  const std::vector<Wait>& waits = waits_.current(Clock::now());
  Standing standing;
  if (waits.empty()) {
    const char* last = __atomic_load_n(last_call_, __ATOMIC_RELAXED);
    standing.text = std::string("not waiting; its last call that could wait was ") + last;
    return standing;
  }
  const Wait* shown = &waits.front();
  for (const Wait& wait : waits) {
    standing.already_reported |= wait.key == question.value && waits_.is_reported(wait);
    if (standing.in_same_call || wait.call() != question.text()) continue;
    standing.in_same_call = true;
    shown = &wait;
  }
  standing.text = shown->describe();
  if (waits.size() > 1) standing.text += " (and in " + std::to_string(waits.size() - 1) + " more)";
  standing.awaited_pe = shown->awaited_pe();
  return standing;
}

void Stalls::hear(const Note& note) {
  if (note.kind == Note::Kind::kReported) return mark_reported();
  if (note.kind == Note::Kind::kQuestion) {
    if (note.value != 0) give_way_to(note);
    const Standing mine = own_standing(note);
    const Note answer{.kind = Note::Kind::kAnswer,
                      .flags = (mine.in_same_call ? Note::kInSameCall : 0U) |
                               (mine.already_reported ? Note::kAlreadyReported : 0U),
                      .subject = mine.awaited_pe,
                      .survey = note.survey};
    return links_.send(note.from, answer.saying(mine.text));
  }
  for (Survey& survey : surveys_) {
    if (note.kind != Note::Kind::kAnswer || survey.id != note.survey) continue;
    survey.standings[note.from] = {note.text(), note.has(Note::kInSameCall),
                                   note.has(Note::kAlreadyReported), note.subject};
  }
}

// Of two PEs that ask at once, each gets the other's question before its answer, and exactly one
// gives way. It comes back later, in case the other never reports.
void Stalls::give_way_to(const Note& question) {
  if (!intent_) return;
  const bool theirs_first = intent_->fatal != question.has(Note::kFatal)
                                ? !intent_->fatal
                                : intent_->survey == 0 || question.from < links_.me();
  if (!theirs_first) return;
  std::erase_if(surveys_, [&](const Survey& survey) { return survey.id == intent_->survey; });
  intent_->survey = 0;
  intent_->due = Clock::now() + 3 * kAnswerTime;
}

void Stalls::mark_reported() {
  waits_.note_report(Clock::now());
  if (intent_ && !intent_->fatal && intent_->survey == 0) intent_.reset();
}

uint64_t Stalls::ask(Note question, std::function<void(const Standings&)> done) {
  question.survey = ++last_survey_;
  links_.broadcast(question);
  Standings standings(links_.count());
  standings[links_.me()] = own_standing(question);
  surveys_.push_back({last_survey_, Clock::now() + kAnswerTime, standings, std::move(done)});
  return last_survey_;
}

void Stalls::inspect(std::function<void(const std::string&)> done) {
  ask({Note::Kind::kQuestion},
      [done = std::move(done)](const Standings& standings) { done(describe_job(standings)); });
}

bool Stalls::is_answered(const Survey& survey) const {
  for (int32_t pe = 0; pe < links_.count(); ++pe) {
    if (survey.standings[pe].text.empty() && links_.reaches(pe)) return false;
  }
  return true;
}

void Stalls::report(const Standings& standings) {
  const std::optional<Intent> intent = std::exchange(intent_, std::nullopt);
  if (!intent) return;
  timed_out_ = intent->fatal;
  if (intent->fatal || std::ranges::none_of(standings, &Standing::already_reported)) {
    support::log(services_, intent->fatal ? kLogError : ISOMEM_LOG_WARN, "health",
                 describe_stall(intent->wait, intent->fatal, standings, cuda_));
  }
  mark_reported();
  links_.broadcast({Note::Kind::kReported});
}

bool Stalls::advance(Clock::time_point now) {
  waits_.current(now);
  if (intent_ && intent_->survey == 0 && now >= intent_->due) {
    const Note question{.kind = Note::Kind::kQuestion,
                        .flags = intent_->fatal ? Note::kFatal : 0U,
                        .value = intent_->wait.key};
    intent_->survey = ask(question.saying(intent_->wait.call()),
                          [this](const Standings& standings) { report(standings); });
  }
  std::erase_if(surveys_, [&](Survey& survey) {
    if (now < survey.deadline && !is_answered(survey)) return false;
    for (int32_t pe = 0; pe < links_.count(); ++pe) {
      if (!roll_.is_present(pe)) survey.standings[pe] = {roll_.fate(pe)};
    }
    survey.done(survey.standings);
    return true;
  });
  return timed_out_;
}

}  // namespace isomem::runtime
