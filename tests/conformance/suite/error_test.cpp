// A collective that is misused says so, changes nothing, and leaves its team in working order.
#include <fmt/core.h>

#include "suite/common.hpp"

namespace conformance {
namespace {

// `spoil` turns a good plan into a bad one. The message must name the call, and have `cause`.
void expect_refusal(std::initializer_list<const char*> stems, const char* cause,
                    void (*spoil)(Plan&)) {
  const CapturedErrors errors;
  Batch batch;
  std::vector<const Function*> called;
  for (const Form form : forms()) {
    for (const char* stem : stems) {
      const Function& f = api(form, stem);
      called.push_back(&f);
      batch.begin(f, fmt::format("with a bad {}", cause));
      const size_t room = 64 * (pe_count() + 1);
      Plan plan{.dest = batch.buffer(Space::kSymmetric, room),
                .source = batch.buffer(Space::kSymmetric, room),
                .count = 64 / f.type.bytes};
      spoil(plan);
      batch.afterwards([&batch, step = batch.call(f, plan, std::nullopt)] {
        return batch.result(step) != 0 ? "" : "it returned success";
      });
      add_collective(batch, api(form, "fcollectmem"), world_team(), {});
    }
  }
  batch.run();
  for (const Function* f : called) errors.expect_line_with(f->name, cause);
}

TEST(Errors, BadRoot) {
  expect_refusal({"broadcastmem", "int_gather"}, "root", [](Plan& plan) { plan.pe = pe_count(); });
  expect_refusal({"scattermem"}, "root", [](Plan& plan) { plan.pe = -1; });
}

TEST(Errors, InvalidTeam) {
  expect_refusal({"barrier", "team_sync", "float_sum_reduce"}, "team",
                 [](Plan& plan) { plan.team = NVSHMEM_TEAM_INVALID; });
  expect_refusal({"alltoallmem"}, "team", [](Plan& plan) { plan.team = 200; });
  expect_refusal({"broadcastmem"}, "team", [](Plan& plan) { plan.team = 1 << 30; });
}

TEST(Errors, PartlyOverlappingBuffers) {
  expect_refusal({"broadcastmem", "fcollectmem", "float_sum_reduce"}, "dest",
                 [](Plan& plan) { plan.dest = plan.source + 8; });
  expect_refusal({"alltoallmem", "float_sum_reducescatter"}, "dest",
                 [](Plan& plan) { plan.source = plan.dest + 8; });
}

}  // namespace
}  // namespace conformance
