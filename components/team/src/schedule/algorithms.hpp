// The algorithms for teams that span a network. Each returns the steps of one member.
#pragma once

#include "schedule/step_list.hpp"

namespace isomem::team {

// Latency-optimal, for small messages. Data goes through scratch, along with a barrier's signals.
Schedule staged_sync(const Shape& shape);
Schedule staged_broadcast(const Shape& shape);
Schedule staged_reduce(const Shape& shape);
Schedule staged_fcollect(const Shape& shape);
Schedule staged_alltoall(const Shape& shape);
Schedule staged_gather(const Shape& shape);
Schedule staged_scatter(const Shape& shape);

// Bandwidth-optimal, for large messages.
Schedule direct_broadcast(const Shape& shape);
Schedule direct_reduce(const Shape& shape);
Schedule direct_reducescatter(const Shape& shape);
Schedule direct_fcollect(const Shape& shape);
Schedule direct_alltoall(const Shape& shape);
Schedule direct_gather(const Shape& shape);
Schedule direct_scatter(const Shape& shape);

}  // namespace isomem::team
