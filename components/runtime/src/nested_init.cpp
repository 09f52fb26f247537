#include "nested_init.hpp"

#include <algorithm>
#include <isomem/support/agreement.hpp>
#include <isomem/support/fail.hpp>
#include <isomem/support/signature.hpp>

#include "bootstrap.hpp"
#include "loader/plugin_loader.hpp"
#include "loader/services.hpp"

namespace isomem::runtime {
// A first init also begins with all_or_none, so a process in its first init gets the error too.
void require_same_job(const isomem_job& job, const isomem_runtime_args& args) {
  const Bootstrap bootstrap(choose_bootstrap(*job.services, args.bootstrap), args, *job.services);
  const isomem_group& world = bootstrap.world();
  support::all_or_none(world, [&] {
    if (world.rank == job.world->rank && world.count == job.world->count) return;
    support::fail(ISOMEM_ERROR_INVALID_VALUE,
                  "this init would make the process PE {} of {}, but an earlier one has made it PE "
                  "{} of {}; finalize that first",
                  world.rank, world.count, job.world->rank, job.world->count);
  });
  const support::Signature tag = support::sign_text(job, "nested init");
  if (std::ranges::count(support::allgather(world, tag), tag) == world.count) return;
  throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                       "this init names processes that earlier ones have put in different jobs; "
                       "finalize those first");
}

void refuse_second_pe(const isomem_runtime_args& args) {
  const Services services(std::nothrow);
  const Bootstrap bootstrap(choose_bootstrap(services.table(), args.bootstrap), args,
                            services.table());
  support::all_or_none(bootstrap.world(), [] {
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                         "another thread is in init with another id, rank or size; a process is "
                         "one PE, so start a process for each");
  });
}

}  // namespace isomem::runtime
