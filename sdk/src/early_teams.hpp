// Answers queries about the built-in teams whose members are known right after the bootstrap.
// Programs choose their GPU by these, and one PE may ask alone, so such a query must not complete
// init.
#pragma once

#include <isomem/component/runtime.h>

#include <algorithm>
#include <map>
#include <vector>

namespace isomem::sdk {

inline bool is_known_early(int team) {
  return team == ISOMEM_TEAM_INVALID || team == ISOMEM_TEAM_WORLD || team == ISOMEM_TEAM_NODE ||
         team == ISOMEM_TEAM_SAME_NODE_RANK;
}

struct EarlyTeam {
  EarlyTeam(const isomem_runtime_view& view, int team) {
    std::map<int32_t, int32_t> seen_on_node;
    for (int32_t pe = 0; pe < view.n_pes; ++pe) {
      const int32_t node_rank = seen_on_node[view.nodes[pe]]++;
      if (team == ISOMEM_TEAM_WORLD ||
          (team == ISOMEM_TEAM_NODE && view.nodes[pe] == view.nodes[view.my_pe]) ||
          (team == ISOMEM_TEAM_SAME_NODE_RANK && node_rank == view.node_rank)) {
        pes.push_back(pe);
      }
    }
  }

  // Each returns -1 if there is no such team, member or PE.
  int size() const { return pes.empty() ? -1 : static_cast<int>(pes.size()); }
  int pe_of(int member) const { return member >= 0 && member < size() ? pes[member] : -1; }
  int rank_of(int pe) const {
    const auto found = std::ranges::find(pes, pe);
    return found != pes.end() ? static_cast<int>(found - pes.begin()) : -1;
  }

  std::vector<int32_t> pes;
};

}  // namespace isomem::sdk
