// Who is blamed for the waits in made-up journals.
#include <gtest/gtest.h>

#include "output/hints.hpp"

namespace isomem::profile {
namespace {

constexpr int64_t kUs = 1000;
enum Name : uint16_t { kWaitName = 1, kReduceName, kKernelReduceName };

// Each PE has its own GPU. Times are in microseconds.
struct MadeUpJob {
  explicit MadeUpJob(int pes) : records(pes) {
    for (int pe = 0; pe < pes; ++pe) {
      records[pe].header = {.pe = pe, .pes = pes, .gpu_id = pe + 1U};
      records[pe].header.to_first_pe.add({});
      records[pe].peers.resize(pes);
      records[pe].names = {{"wait", ISOMEM_PURPOSE_WAIT, kKernel},
                           {"reduce", ISOMEM_PURPOSE_COLLECTIVE, kStream},
                           {"reduce", ISOMEM_PURPOSE_COLLECTIVE, kKernel}};
    }
  }

  Event& add(int pe, uint16_t name, int64_t start, int64_t end, int flags) {
    ++records[pe].header.event_count;
    return records[pe].events.emplace_back(
        Event{.start = start * kUs,
              .end = end * kUs,
              .team_size = static_cast<uint16_t>(records.size()),
              .name = name,
              .flags = static_cast<uint16_t>(flags | Event::kOnGpu)});
  }
  void wait_for_pe(int pe, int64_t start, int64_t end, int peer, uint16_t name = kWaitName) {
    add(pe, name, start, end, Event::kKernelWait | Event::kHasPeer).peer_or_team = peer;
  }
  void wait_on(uint64_t offset, int64_t start, int64_t end, uint32_t bytes = 1) {
    Event& event = add(0, kWaitName, start, end, Event::kKernelWait);
    event.flag_offset = offset;
    event.flag_bytes = bytes;
  }
  void write(int pe, uint64_t offset, int64_t time) {
    records[pe].writes.push_back({time * kUs, offset, 0, 1});
  }

  std::vector<int> of_each_wait(int Wait::*field) const {
    const Run run(records);
    const Summary summary(run);
    std::vector<int> pes;
    pes.reserve(summary.waits.size());
    for (const Wait& wait : summary.waits) pes.push_back(wait.*field);
    return pes;
  }
  std::string hints() const {
    const Run run(records);
    std::string titles;
    for (const Note& note : find_hints(run, Summary(run))) titles += note.title;
    return titles;
  }

  std::vector<Record> records;
};

TEST(Waits, AWaitOnAVariableGoesToTheLastWriterBeforeItsEnd) {
  MadeUpJob job(3);
  job.write(1, 8, 900'000);  // The only writer, by a clock that is far off.
  job.wait_on(8, 100, 200);
  job.write(1, 16, 310);
  job.write(2, 16, 401);
  job.write(1, 16, 450);
  job.wait_on(16, 300, 400);
  job.wait_on(24, 500, 600);
  job.write(1, 32, 710);
  job.write(2, 40, 790);
  job.wait_on(32, 700, 800, 16);
  EXPECT_EQ(job.of_each_wait(&Wait::peer), (std::vector{1, 2, Wait::kNobody, 2}));

  job.records[1].header.writes_end = 150 * kUs;
  EXPECT_EQ(job.of_each_wait(&Wait::peer),
            (std::vector{1, Wait::kNobody, Wait::kNobody, Wait::kNobody}));
  EXPECT_EQ(find_omissions(profile::Run(job.records)).at(0).title,
            "Signals were dropped after 50 µs");
}

TEST(Waits, AChainEndsAtThePeThatDoesNotWait) {
  MadeUpJob job(5);
  for (const int pe : {3, 4, 0, 1}) job.wait_for_pe(pe, 100, 9000, (pe + 4) % 5);
  EXPECT_EQ(job.of_each_wait(&Wait::culprit), (std::vector{2, 2, 2, 2}));
  EXPECT_EQ(job.hints(), "PE 2 holds the others up");

  job.wait_for_pe(2, 100, 9000, 1);
  EXPECT_EQ(job.of_each_wait(&Wait::culprit), (std::vector{4, 0, 1, 2, 3}));
  EXPECT_EQ(job.hints(), "");
}

TEST(Waits, LongWaitsWithNoKnownWriterStandOut) {
  MadeUpJob job(2);
  job.wait_on(8, 100, 600);
  EXPECT_EQ(job.hints(), "");
  job.wait_on(8, 1000, 9000);
  const profile::Run run(job.records);
  const Note hint = find_hints(run, Summary(run)).at(0);
  EXPECT_EQ(hint.title, "Long waits for unknown PEs");
  for (const char* part : {"PE 0 waited 8.5 ms, which is 96%", "PE 1 waited least, 0 ns"}) {
    EXPECT_NE(hint.text.find(part), std::string::npos) << hint.text;
  }
  job.write(1, 8, 8999);
  EXPECT_EQ(job.hints(), "PE 1 holds the others up");
}

TEST(Waits, NeitherTheNetworkNorThePeItselfMakesACulprit) {
  MadeUpJob job(2);
  job.wait_for_pe(0, 100, 9000, 1);
  job.records[0].events[0].flags |= Event::kForNetwork;
  job.wait_for_pe(1, 100, 9000, 1);
  EXPECT_EQ(job.of_each_wait(&Wait::culprit), (std::vector{Wait::kNobody, Wait::kNobody}));
}

TEST(Waits, AStreamCallInTheProgramsModuleCountsOnce) {
  MadeUpJob job(2);
  job.add(0, kReduceName, 100, 5010, Event::kHasTeam);
  job.add(1, kReduceName, 5000, 5010, Event::kHasTeam);
  job.wait_for_pe(0, 1100, 5000, 1, kKernelReduceName);
  job.wait_for_pe(0, 6000, 7000, 1, kKernelReduceName);
  EXPECT_EQ(job.of_each_wait(&Wait::peer), (std::vector{1, 1}));
}

TEST(Waits, AClockThatDriftsChangesNoVerdict) {
  for (const int64_t lateness : {0, 100}) {
    for (const int64_t drift : {-300, 0, 300}) {
      for (const int drifting_pe : {0, 1, 2}) {
        MadeUpJob job(3);
        for (int64_t start = 1000; start < 9000; start += 200) {
          for (int pe = 0; pe < 3; ++pe) {
            const int64_t error = pe == drifting_pe ? drift : 0;
            job.add(pe, kReduceName, start + (pe == 1 ? lateness : 0) + error,
                    start + lateness + 10 + error, Event::kHasTeam);
          }
        }
        EXPECT_EQ(job.hints(), lateness != 0 ? "PE 1 holds the others up" : "")
            << drift << " at PE " << drifting_pe;
      }
    }
  }
}

}  // namespace
}  // namespace isomem::profile
