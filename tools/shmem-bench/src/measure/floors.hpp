// Measures floors: the time that plain code, with no library, takes to do the work of a call.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "measure/raw_socket.hpp"
#include "measure/timer.hpp"
#include "operations/payload.hpp"
#include "options.hpp"
#include "output/results.hpp"

namespace isomem::bench {

class Floors {
 public:
  // Collective.
  Floors(const Job& job, const Payload& payload, const Options& options);

  // Collective. A call must both move its bytes and wait for its round trips, so its floor is the
  // longer of those two times. Each is measured when it is first needed, which overwrites dest.
  Floor of(const Point& point);

  // Empty unless the raw socket could not connect. Points that use the network then have no floor.
  std::string problem() const { return socket_ ? socket_->problem() : ""; }

 private:
  // These four give the time to move the point's data once.
  Floor over_network(const Point& point);
  Floor on_cpu(const Point& point);
  Floor launched(const Point& point);
  Floor in_kernel(const Point& point);

  Floor socket_round_trip();
  Floor mapped_round_trip(const Point& point);

  // Times `batch`, unless a floor with this name and `variant` has been measured before.
  Floor measured(const std::string& name, const std::vector<size_t>& variant, const Batch& batch);
  // The same for plain code that moves as much data as the point, in the same direction.
  Floor measured_like(const Point& point, const std::string& name,
                      const std::function<double(const Work&)>& seconds_for);

  const Job& job_;
  const Payload& payload_;
  const Options& options_;
  std::optional<RawSocket> socket_;
  std::map<std::pair<std::string, std::vector<size_t>>, double> cache_;
};

}  // namespace isomem::bench
