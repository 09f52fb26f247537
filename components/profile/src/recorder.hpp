// Writes a PE's calls into its journal. Totals stay exact when there is no more room for events.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "gpu.hpp"

namespace isomem::profile {

class Recorder {
 public:
  // More than the API has host and stream calls.
  static constexpr uint64_t kMaxNames = 2048;

  // What is kept while a call lasts.
  struct Visit {
    Name* name;
    Event* event;  // Null if it was dropped.
    StreamTimer::Timing* timing;
    int64_t start;
    isomem_call call;
  };

  explicit Recorder(Journal journal) : journal_(journal), header_(*journal.header) {}

  // Once init is complete. Gives where kernels are to count, or null.
  isomem_traffic* attach(const isomem_runtime_view& view, bool watches_gpu);

  // For any thread.
  Visit begin(const isomem_call& call);
  void end(const Visit& visit, bool failed);
  void read_arrivals();
  // Once, at the end.
  void read_gpu();

  // When no kernel runs any more.
  void release_gpu();

 private:
  struct NameSlot {
    std::atomic<const char*> literal;
    Name* name;
  };

  Name& find_name(const char* literal, uint32_t purpose, Form form);
  Event* add_event(const Name& name, Event event);
  void count_message(const isomem_call& call, Form form, int kind, uint64_t bytes);
  void add_traffic(Form form, int pe, int kind, uint32_t size_class, Tally tally);
  void count_collective(int handle, uint64_t shape, uint64_t bytes);
  void count_traffic(const isomem_call& call, Name& name);
  void note_team(Event& event, int handle, bool is_timed = false);
  // Gives the timer for the call, if it has one.
  StreamTimer* note_stream(Event& event, void* stream);
  void take_arrivals();
  void take_kernel_traffic();

  Journal journal_;
  Header& header_;
  std::atomic<const isomem_state*> state_ = nullptr;

  std::mutex names_mutex_;
  std::array<NameSlot, 2 * kMaxNames> name_slots_{};

  std::mutex gpu_mutex_;
  std::unique_ptr<StreamTimer> timer_;
  std::unique_ptr<KernelCounters> counters_;
  std::map<void*, uint16_t> streams_;
  uint64_t arrivals_read_ = 0;
};

}  // namespace isomem::profile
