// The direct algorithm on many blocks, for streams. Members shake hands as whole PEs, so their
// grids need not match, and the counts live in scratch, so a captured launch can be replayed.
#pragma once

#include <isomem/core/collective/call_tracking.hpp>
#include <isomem/core/collective/direct.hpp>

ISOMEM_BEGIN_CORE

struct GridPlace {
  uint32_t block;
  uint32_t blocks;
};

// The first handshake, by one block. A grid that follows it waits for nothing as it starts, so it
// cannot hold the GPU against another team's kernel that peers are waiting for.
template <class Block>
ISOMEM_FN void open_gate(Call call, Block block, const Team& team, const Collective& c,
                         const Signature& signature) {
  const uint32_t tag = begin_long_call(call, keeps_count(block), team, signature);
  note_root_buffer(call.state, lanes_of(block), team, c);
  handshake(call, block, team, tag);
}

// Without `gate_is_open`, all blocks must be resident at once.
template <class Block, class Reducer>
ISOMEM_FN void run_on_grid(Call call, Block block, GridPlace place, const Team& team,
                           const Collective& c, const Reducer& reducer, bool gate_is_open) {
  isomem_team_counters& counters = team.counters();
  const Lanes lanes = lanes_of(block);
  const uint64_t entered = counters.handshakes + (gate_is_open ? 0 : 1);
  if (!gate_is_open) {
    const uint64_t flag =
        handshake_flag(entered, begin_long_call(call, place.block == 0 && keeps_count(block), team,
                                                signature_of(call.state, c, reducer)));
    if (place.block == 0) {
      note_root_buffer(call.state, lanes, team, c);
      announce<kWarpLanes>(lanes, team, [=] { return flag; });
      block.sync();
    }
    await_members<kWarpLanes>(call, lanes, team, flag, place.block == 0);
    block.sync();
  }

  move_direct(call.state, {place.block * lanes.size + lanes.rank, place.blocks * lanes.size}, team,
              c, reducer);

  // The last block to finish has acquired the others' work, and releases it to the members.
  block.sync();
  if (lanes.rank != 0 || count_arrival(&counters.finished_blocks) + 1 != place.blocks) return;
  const uint64_t closing_flag = handshake_flag(entered + 1, 0);
  announce<1>({0, 1}, team, [=] { return closing_flag; });
  store_relaxed(&counters.finished_blocks, 0U);
  counters.handshakes = entered + 1;
  await_members<1>(call, {0, 1}, team, closing_flag, false);
  end_long_call(Thread(), team);
}

ISOMEM_END_CORE
