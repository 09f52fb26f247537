// The direct algorithm on a grid of blocks, for stream collectives. Handshakes are between whole
// PEs, so the members' grids may differ in size. All counters are in scratch, so a launch that was
// captured in a CUDA graph can be replayed.
#pragma once

#include <isomem/core/collective/call_tracking.hpp>
#include <isomem/core/collective/direct.hpp>

ISOMEM_BEGIN_CORE

struct GridPlace {
  uint32_t block;
  uint32_t blocks;
};

// Does the first handshake alone, in a kernel of one block. The large grid that follows then never
// waits with the GPU full, which could keep out another team's kernel that peers are waiting for.
template <class Block>
ISOMEM_FN void run_entry_handshake(Call call, Block block, const Team& team, const Collective& c,
                                   const Signature& signature) {
  const uint32_t tag = begin_long_call(call, is_counting_lane(block), team, signature);
  send_root_offset(call.state, lanes_of(block), team, c);
  handshake(call, block, team, tag);
}

// `has_entered` says that run_entry_handshake has run. If not, all blocks must be resident at once.
template <class Block, class Reducer>
ISOMEM_FN void run_on_grid(Call call, Block block, GridPlace place, const Team& team,
                           const Collective& c, const Reducer& reducer, bool has_entered) {
  isomem_team_counters& counters = team.counters();
  const Lanes lanes = lanes_of(block);
  const uint64_t entered = counters.handshakes + (has_entered ? 0 : 1);
  if (!has_entered) {
    const uint64_t flag =
        handshake_flag(entered, begin_long_call(call, place.block == 0 && is_counting_lane(block),
                                                team, signature_of(call.state, c, reducer)));
    if (place.block == 0) {
      send_root_offset(call.state, lanes, team, c);
      signal_members<kWarpLanes>(lanes, team, [=] { return flag; });
      block.sync();
    }
    await_members<kWarpLanes>(
        call, lanes, team, flag,
        place.block == 0 ? OnLongWait::kCompareCalls : OnLongWait::kOnlyReport);
    block.sync();
  }

  move_direct(call.state, {place.block * lanes.size + lanes.rank, place.blocks * lanes.size}, team,
              c, reducer);

  // The last block to finish has acquired the other blocks' writes, and does the closing handshake.
  block.sync();
  if (lanes.rank != 0 || count_arrival(&counters.finished_blocks) + 1 != place.blocks) return;
  const uint64_t closing_flag = handshake_flag(entered + 1, 0);
  signal_members<1>({0, 1}, team, [=] { return closing_flag; });
  store_relaxed(&counters.finished_blocks, 0U);
  counters.handshakes = entered + 1;
  await_members<1>(call, {0, 1}, team, closing_flag, OnLongWait::kOnlyReport);
  end_long_call(Thread(), team);
}

ISOMEM_END_CORE
