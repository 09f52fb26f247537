#include "host/collectives.hpp"

#include <isomem/core/collective/collective.hpp>

#include "stream/stream_ops.hpp"

namespace isomem::sdk {
namespace {

void require_cpu_access(const Pe& pe, const void* address, const char* argument) {
  if (!pe.gpu || pe.gpu->is_cpu_accessible(address)) return;
  throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                       std::string(argument) +
                           " is GPU memory, and on a host heap the CPU runs "
                           "this call; pass host memory, or use a stream");
}

// The CPUs meet first. A kernel would never hear of a member that is in a barrier or an allocation,
// which only its CPU takes part in, and a kernel that finds a difference can only trap.
void agree_before_kernel(core::Call call, const core::Team& team, const core::Collective& c,
                         const Reduction* reduction) {
  const core::Diagnostic fault = core::find_fault(call.state, team, c);
  if (fault.cause != 0) core::fail(call, fault);
  if (c.bytes == 0) return core::skip_call(team);
  core::sync_members(call, core::Thread(), team,
                     reduction != nullptr ? core::signature_of(call.state, c, reduction->host)
                                          : core::signature_of(call.state, c, core::NoReducer()));
}

}  // namespace

void host_synchronize(Pe& pe, const char* call, int team, bool completes) {
  if (completes && pe.gpu) pe.gpu->finish_transfers();
  pe.await_earlier_work(MarkerPolicy::kUnlessBackToBack);
  core::synchronize(pe.waiting_call(call), core::Thread(), core::find_team(pe.state, team),
                    completes);
  if (pe.gpu) pe.gpu->note_return_from_barrier();
}

void host_collective(Pe& pe, const char* call, int handle, const core::Collective& c,
                     const Reduction* reduction) {
  const core::Team team = core::find_team(pe.state, handle);
  pe.await_earlier_work(MarkerPolicy::kOnlyIfBusy);
  if (pe.heap_is_on_gpu) {
    agree_before_kernel(pe.waiting_call(call), team, c, reduction);
    pe.gpu->finish_transfers();
    pe.gpu->run_and_wait([&](Stream stream, uint64_t*) {
      StreamOps{pe, call, stream}.collective(handle, c, reduction);
    });
    return;
  }

  if (c.bytes != 0 && c.sends(team.rank)) require_cpu_access(pe, c.source, "source");
  if (c.bytes != 0 && c.receives(team.rank)) require_cpu_access(pe, c.dest, "dest");
  if (reduction == nullptr) {
    core::run_collective(pe.waiting_call(call), core::Thread(), team, c, core::NoReducer());
  } else if (reduction->host.combine != nullptr) {
    core::run_collective(pe.waiting_call(call), core::Thread(), team, c, reduction->host);
  } else {
    throw support::Error(ISOMEM_ERROR_NOT_SUPPORTED,
                         "on a host heap the CPU runs this call, and the operator is only for the "
                         "GPU; mark it __host__ __device__, or use a stream");
  }
}

}  // namespace isomem::sdk
