// One PE's part in a profile, from init to the written files.
#pragma once

#include <optional>
#include <thread>

#include "folder.hpp"
#include "recorder.hpp"

namespace isomem::profile {

// Each function is as in profile.h.
class Profile {
 public:
  Profile(const isomem_runtime_view& view, const std::string& folder);

  isomem_traffic* attach();
  Recorder& recorder() { return *recorder_; }
  void stop(int ending, const isomem_group* world);
  void write();

 private:
  enum class Duty { kNone, kWriteIfLast, kWrite };

  void open_journal();
  Header& header() const { return *memory_->journal().header; }

  const isomem_runtime_view& view_;
  Folder folder_;
  std::optional<JournalMemory> memory_;
  std::optional<Recorder> recorder_;
  std::jthread pulse_;

  std::mutex ending_mutex_;  // Threads may end the job at once.
  bool has_stopped_ = false;
  Duty duty_ = Duty::kNone;
  std::vector<Record> received_;
};

}  // namespace isomem::profile
