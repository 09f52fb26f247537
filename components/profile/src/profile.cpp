#include "profile.hpp"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <fstream>
#include <future>
#include <isomem/support/agreement.hpp>
#include <isomem/support/services.hpp>

#include "gather.hpp"

namespace isomem::profile {
namespace {

std::string first_line_of(const char* path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

std::string command_line() {
  std::ifstream file("/proc/self/cmdline");
  std::string command;
  for (std::string word; std::getline(file, word, '\0');) {
    command.append(command.empty() ? "" : " ").append(word);
  }
  return command;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string machine_name() {
  const std::string boot = first_line_of("/proc/sys/kernel/random/boot_id");
  return boot.empty() ? host_name() : boot;
}

// A container can have a clock of its own.
uint64_t clock_id() {
  return std::hash<std::string>()(machine_name() + first_line_of("/proc/self/timens_offsets"));
}

// For a process that is ending, in which another thread may be stuck with the driver's locks.
void read_gpu_or_give_up(Recorder& recorder) {
  std::packaged_task<void()> task([&] { recorder.read_gpu(); });
  const std::future<void> done = task.get_future();
  std::thread(std::move(task)).detach();
  done.wait_for(std::chrono::seconds(2));
}

void pulse(const std::stop_token& stop, int64_t* ended) {
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);  // They are for the program's threads.
  pthread_setname_np(pthread_self(), "isomem-profile");
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleep;
  while (!stop.stop_requested()) {
    core::store_relaxed(ended, now_ns());
    sleep.wait_for(lock, stop, std::chrono::nanoseconds(Header::kPulseNs), [] { return false; });
  }
}

}  // namespace

Profile::Profile(const isomem_runtime_view& view, const std::string& folder)
    : view_(view), folder_(folder) {
  try {
    support::all_or_none(*view.world, [&] {
      if (view.my_pe == 0) folder_.claim();
    });
    try {
      support::all_or_none(*view.world, [&] { open_journal(); });
    } catch (const support::Error&) {
      if (view.my_pe == 0) folder_.discard();
      throw;
    }
  } catch (const support::Error& error) {
    throw support::Error(error.status(), fmt::format("NVSHMEM_PROFILE: {}", error.what()));
  }
}

void Profile::open_journal() {
  const isomem_services& services = *view_.services;
  const uint64_t events = support::number_setting(services, "NVSHMEM_PROFILE_EVENTS");
  Header header{.magic = Header::kMagic,
                .pe = view_.my_pe,
                .pes = view_.n_pes,
                .name_capacity = Recorder::kMaxNames,
                .event_capacity = events / view_.n_pes,
                .machine_id = std::hash<std::string>()(machine_name()),
                .started = now_ns(),
                .wall_offset = wall_ns() - now_ns()};
  set_text(header.command, command_line());
  set_text(header.host, support::setting(services, "NVSHMEM_NODE_NAME").value_or(host_name()));
  memory_.emplace(header, folder_.enter(view_.my_pe));
  recorder_.emplace(memory_->journal());
  pulse_ = std::jthread(pulse, &memory_->journal().header->ended);
}

isomem_traffic* Profile::attach() {
  const isomem_group& world = *view_.world;
  isomem_traffic* traffic = nullptr;
  support::all_or_none(world, [&] {
    traffic =
        recorder_->attach(view_, support::flag_setting(*view_.services, "NVSHMEM_PROFILE_GPU"));
  });
  header().to_first_pe.add(compare_with_first(world, clock_id()));
  return traffic;
}

void Profile::stop(int ending, const isomem_group* world) {
  // Not held while PEs wait for each other, as another thread may have to end the job.
  std::unique_lock lock(ending_mutex_);
  if (std::exchange(has_stopped_, true)) return;
  duty_ = ending == ISOMEM_ENDING_JOB ? Duty::kWrite : Duty::kWriteIfLast;
  pulse_ = {};
  header().ending = ending;
  header().ended = now_ns();
  if (ending == ISOMEM_ENDING_FINALIZE) {
    recorder_->read_gpu();
    recorder_->release_gpu();
  } else if (header().kernels_are_unread != 0) {
    read_gpu_or_give_up(*recorder_);
  }
  if (world == nullptr) return memory_->flush();
  lock.unlock();

  header().to_first_pe.add(compare_with_first(*world, clock_id()));
  std::vector<Record> received = gather_records(*world, folder_, *memory_);
  lock.lock();
  received_ = std::move(received);
  duty_ = world->rank == 0 ? Duty::kWrite : Duty::kNone;
  if (world->rank != 0) folder_.leave();
}

void Profile::write() {
  const std::lock_guard lock(ending_mutex_);
  const Duty duty = std::exchange(duty_, Duty::kNone);
  if (duty == Duty::kWriteIfLast) folder_.leave();
  if (duty == Duty::kWrite || (duty == Duty::kWriteIfLast && folder_.is_deserted())) {
    folder_.publish(std::move(received_));
  }
}

}  // namespace isomem::profile
