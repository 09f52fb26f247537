// All that one PE records. It lies in a mapped file, so that it outlasts a PE that is killed.
#pragma once

#include <isomem/component/profile.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "clocks.hpp"

namespace isomem::profile {

enum Form : uint8_t { kHost, kStream, kKernel, kForms };

using Tally = isomem_tally;
using SizeTallies = Tally[ISOMEM_TRAFFIC_KINDS][ISOMEM_SIZE_CLASSES];

struct Header {
  // The last byte counts changes of layout. Only the release that wrote a journal reads it.
  static constexpr uint64_t kMagic = 0x49534f4d454d5003;
  static constexpr int64_t kPulseNs = 50'000'000;

  uint64_t magic;
  int32_t pe;
  int32_t pes;
  // Counts go on past the capacities: the excess has been dropped.
  uint64_t name_capacity;
  uint64_t name_count;
  uint64_t event_capacity;
  uint64_t event_count;

  char command[1024];
  char host[256];
  char transport[64];  // Empty with none.
  uint64_t machine_id;
  uint64_t gpu_id;  // Zero with no GPU.
  int32_t heap_memory;
  int32_t gpu_sharing;
  uint32_t has_ibgda;
  uint32_t ending;  // An ISOMEM_ENDING_*, or zero if the PE was cut short.

  int64_t started;
  int64_t ended;        // Renewed at each pulse, since a PE that is killed cannot say when.
  int64_t wall_offset;  // From this process's clock to the time of day.
  Alignment to_first_pe;
  Alignment stream_to_host;
  Alignment kernel_to_host;

  uint32_t kernels_are_unread;
  uint32_t leaves_gpu_alone;
  uint64_t captured_calls;
  uint64_t untimed_stream_calls;
  uint64_t dropped_arrivals;
  Tally misaligned[kForms];
  SizeTallies sizes[kForms][2];  // By whether the peer is across the network.
};

struct Peer {
  Tally messages[ISOMEM_TRAFFIC_KINDS];
  uint64_t collective_bytes;  // What this PE contributed to that one's results.
  uint64_t is_mapped;
};

// The totals of the calls of one name.
struct Name {
  char text[80];
  uint32_t purpose;
  uint32_t form;
  uint64_t calls;
  uint64_t bytes;
  uint64_t host_ns;
  uint64_t longest_ns;
  uint64_t gpu_ns;
  // These two tell of calls that never return, even if their events were dropped.
  uint64_t open_calls;
  int64_t last_start;
};

struct Event {
  enum Flag : uint8_t {
    kHasPeer = 1,
    kHasTeam = 2,
    kCaptured = 4,
    kHasGpuTimes = 8,
    kUnfinished = 16,
    kFailed = 32,
    kRetry = 64  // Of a timed barrier, whose arrival stands from an earlier call.
  };

  int64_t start;  // By the kernels' clock for an arrival in a kernel, which has no end.
  int64_t end;    // Zero while the call lasts.
  int64_t gpu_start;
  int64_t gpu_end;
  uint64_t bytes;
  uint64_t team_key;  // Equal on a team's members, and for no other set of PEs.
  int32_t peer_or_team;
  uint32_t thread;
  uint16_t team_size;
  uint16_t stream;  // Counted from 1.
  uint16_t name;    // An index, plus 1. It is written last.
  uint8_t flags;
};

// The parts of a journal, which follow each other.
struct Journal {
  Header* header = nullptr;
  std::span<Peer> peers;
  std::span<Name> names;
  std::span<Event> events;

  static size_t bytes_for(const Header& header);
  static Journal at(void* memory);
};

// A journal that no longer changes, with only the parts that are in use.
struct Record {
  Header header{};
  std::vector<Peer> peers;
  std::vector<Name> names;
  std::vector<Event> events;

  // Throws unless `bytes` are a journal. What a PE was just writing when it died is left out.
  static Record parse(std::string_view bytes);
  std::string serialize() const;
  uint64_t dropped_events() const;
  const Name& name_of(const Event& event) const { return names[event.name - 1]; }
};

template <size_t kBytes>
void set_text(char (&field)[kBytes], std::string_view text) {
  field[text.copy(field, kBytes - 1)] = '\0';
}

}  // namespace isomem::profile
