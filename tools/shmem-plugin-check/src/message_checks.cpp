// Checks of SEND, completions and sleeping, which every transport must pass.
#include <poll.h>
#include <unistd.h>

#include <filesystem>

#include "suites.hpp"
#include "transport_pe.hpp"

namespace isomem::check {
namespace {

// Every PE sends messages of these sizes to every PE, all at once.
void exchange_messages(Pe& pe, const std::vector<size_t>& sizes) {
  std::deque<std::vector<uint8_t>> sources;
  std::vector<isomem_operation> operations;
  for (size_t index = 0; index < sizes.size(); ++index) {
    for (int to = 0; to < kPes; ++to) {
      uint8_t* source = sources.emplace_back(sizes[index]).data();
      fill(source, sizes[index], (index * kPes + pe.rank) * kPes + to);
      operations.push_back(Pe::send(to, source, sizes[index]));
    }
  }
  pe.run(operations);

  size_t received[kPes] = {};
  for (size_t i = 0; i < operations.size(); ++i) {
    const auto [from, bytes] = pe.next_message();
    const size_t index = received[from]++;
    require(index < sizes.size() && bytes.size() == sizes[index] &&
                is_filled(bytes.data(), bytes.size(), (index * kPes + from) * kPes + pe.rank),
            "message {} from PE {} is out of order or damaged", index, from);
  }
  pe.barrier();
  require(pe.inbox.empty(), "more messages came than were sent");
}

void check_send(Pe& pe) {
  const size_t largest = std::min<uint64_t>(pe.capabilities.max_message_bytes, 1 << 20);
  exchange_messages(pe, {1, largest, 2, 7, 8, largest - 1, 63, 256, 2049, 4096, largest, 1});
}

void check_burst(Pe& pe) {
  pe.completions_per_call = 1 + pe.rank;
  std::vector<size_t> sizes(1500);
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = i % 50 == 0 ? 8192 : 1 + i % 200;
  exchange_messages(pe, sizes);
}

void check_late_receiver(Pe& pe) {
  pe.connect_all();
  if (pe.rank == 1) usleep(200'000);
  exchange_messages(pe, std::vector<size_t>(600, 8192));
}

// Waits as the library's progress thread does, with no timer to hide a lost wake-up.
void sleep_until(Pe& pe, const std::function<bool()>& done) {
  while (!done()) {
    if (pe.progress() || done()) continue;
    pollfd wake_up{.fd = pe.prepare_to_sleep(), .events = POLLIN};
    if (wake_up.fd >= 0) poll(&wake_up, 1, -1);
  }
}

void check_wake_up(Pe& pe) {
  skip_unless(pe.can_sleep(), "it has no prepare_to_sleep");
  std::vector<uint8_t> token(8192);
  for (size_t lap = 0; lap < 10; ++lap) {
    if (pe.rank != 0) sleep_until(pe, [&] { return pe.inbox.size() > lap; });
    usleep(2000);  // The next PE is asleep by now.
    pe.post({Pe::send(pe.next(), token.data(), lap % 2 == 0 ? 1 : token.size())});
    sleep_until(pe, [&] { return pe.outstanding() == 0 && pe.inbox.size() > lap; });
  }
}

void check_idle_sleep(Pe& pe) {
  skip_unless(pe.can_sleep(), "it has no prepare_to_sleep");
  pe.connect_all();
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  for (bool slept = false; !slept;) {
    recommend(std::chrono::steady_clock::now() < give_up, "it never lets an idle PE sleep 50 ms");
    pe.progress();
    pollfd wake_up{.fd = pe.prepare_to_sleep(), .events = POLLIN};
    slept = wake_up.fd >= 0 && poll(&wake_up, 1, 50) == 0;
  }
}

ptrdiff_t open_descriptors() {
  skip_unless(std::filesystem::exists("/proc/self/fd"), "/proc is not mounted");
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

void check_reopen(Pe& pe) {
  ptrdiff_t after_first = 0;  // A library may keep some from its first use.
  for (int cycle = 0; cycle < 3; ++cycle) {
    pe.open();
    pe.connect_all();
    pe.close();
    if (cycle == 0) after_first = open_descriptors();
  }
  const ptrdiff_t leaked = open_descriptors() - after_first;
  require(leaked <= 0, "{} descriptors leaked in two cycles", leaked);
}

}  // namespace

const std::vector<TransportCheck> kMessageChecks = {
    {"send", "messages of all sizes reach every PE, from first use", 0, check_send},
    {"burst", "a burst arrives and completes once, in order", 0, check_burst},
    {"late", "a receiver that is late loses nothing", 0, check_late_receiver},
    {"wake", "a sleeping PE is woken", 0, check_wake_up},
    {"rest", "an idle PE may sleep", 0, check_idle_sleep},
    {"reopen", "it opens again, and leaks no descriptor", 0, check_reopen, Opens::kItself},
};

}  // namespace isomem::check
