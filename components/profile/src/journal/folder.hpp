// The folder of a profile. While the job runs, each PE has its journal in the subfolder .recording.
#pragma once

#include <filesystem>
#include <isomem/support/descriptor.hpp>
#include <string>
#include <vector>

#include "journal/journal.hpp"

namespace isomem::profile {

// The memory of a journal: a mapping of `file`, or anonymous memory if that is empty.
class JournalMemory {
 public:
  JournalMemory(const Header& header, const std::filesystem::path& file);
  JournalMemory(const JournalMemory&) = delete;
  JournalMemory& operator=(const JournalMemory&) = delete;
  ~JournalMemory();

  Journal journal() const { return Journal::at(memory_); }
  std::string_view bytes() const { return {static_cast<const char*>(memory_), size_}; }
  // Writes the mapping back to the file, so that other hosts can read it.
  void flush() const;

 private:
  size_t size_;
  void* memory_;
};

class Folder {
 public:
  explicit Folder(const std::string& path);

  // For PE 0: prepares the folder for a new job. Throws if it is not writable or is in use.
  void claim();
  // Marks this PE as running. Returns the path of its journal, which is empty if this host does not
  // share PE 0's folder.
  std::filesystem::path enter(int pe);
  void leave();
  // Whether every PE that entered has left or died.
  bool has_no_live_pes();

  bool has_recording() const;
  bool has_journal(int pe) const;
  // Turns the recording, if there still is one, into trace.json and report.html. A record in
  // `received` is used in place of that PE's journal file.
  void write_files(std::vector<Record> received = {});
  void discard();

 private:
  std::filesystem::path journal_of(int pe) const;
  support::Descriptor open_lock(const char* name) const;
  void add_journals(std::vector<Record>& records) const;
  void rename_earlier_files() const;

  std::filesystem::path path_;
  std::filesystem::path recording_;
  support::Descriptor liveness_lock_;  // A running PE holds a shared flock on it.
};

}  // namespace isomem::profile
