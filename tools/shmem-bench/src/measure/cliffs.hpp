// Finds the sizes that take over 20% longer than a larger one.
#pragma once

#include <functional>

#include "output/results.hpp"

namespace isomem::bench {

// Noise can look like a cliff, so a candidate is timed again, in turns with the fastest larger
// size. It is a cliff only if it is slower in every round and in its best time too. `time_again`
// returns one more sample of a size, which is added to that row's samples.
void mark_cliffs(std::vector<Row>& rows, const std::function<double(size_t bytes)>& time_again);

}  // namespace isomem::bench
