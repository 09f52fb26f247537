// One member's steps in each collective.
#pragma once

#include "schedule/step_list.hpp"

namespace isomem::team {

// Few hops, for small blocks: the data rides on the signals of a sync, through scratch.
Schedule staged_sync(const Shape& shape);
Schedule staged_broadcast(const Shape& shape);
Schedule staged_reduce(const Shape& shape);
Schedule staged_fcollect(const Shape& shape);
Schedule staged_alltoall(const Shape& shape);
Schedule staged_gather(const Shape& shape);
Schedule staged_scatter(const Shape& shape);

// Few bytes on the network, for large blocks.
Schedule direct_broadcast(const Shape& shape);
Schedule direct_reduce(const Shape& shape);
Schedule direct_reducescatter(const Shape& shape);
Schedule direct_fcollect(const Shape& shape);
Schedule direct_alltoall(const Shape& shape);
Schedule direct_gather(const Shape& shape);
Schedule direct_scatter(const Shape& shape);

}  // namespace isomem::team
