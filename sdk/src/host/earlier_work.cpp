#include "host/earlier_work.hpp"

#include <algorithm>

namespace isomem::sdk {

void EarlierWork::await(bool on_all_streams, Nanoseconds limit) {
  // A query takes half as long as a marker, so it is made while that runs.
  const uint64_t marker = on_all_streams ? request_marker() : 0;
  const WorkProbe::Streams streams = probe_.default_streams();
  if (streams == WorkProbe::Streams::kIdle && !on_all_streams) return;
  const Nanoseconds began = probe_.now();
  await_marker(marker != 0 ? marker : request_marker(), began, limit);
  if (streams == WorkProbe::Streams::kBusy) await_default_streams(limit - (probe_.now() - began));
}

uint64_t EarlierWork::request_marker() {
  const std::lock_guard lock(mutex_);
  const uint64_t marker =
      markers_launched_ + 1;  // An older one may be ahead of the program's work.
  is_past_marker(marker);
  return marker;
}

void EarlierWork::await_marker(uint64_t marker, Nanoseconds began, Nanoseconds limit) {
  std::unique_lock lock(mutex_);
  while (!is_past_marker(marker)) {
    lock.unlock();
    const Nanoseconds waited = probe_.now() - began;
    if (waited >= limit) return;
    probe_.back_off(waited);
    lock.lock();
  }
}

// The limit counts from the launch, so one kernel that fills the GPU costs it only once.
bool EarlierWork::is_past_marker(uint64_t marker) {
  if (markers_run_ < markers_launched_ && probe_.marker_has_run()) ++markers_run_;
  if (markers_run_ >= marker) return true;
  if (markers_run_ < markers_launched_) return probe_.now() - last_launch_ >= kMarkerTimeout;
  probe_.launch_marker();
  ++markers_launched_;
  last_launch_ = probe_.now();
  return false;
}

void EarlierWork::await_default_streams(Nanoseconds limit) {
  const Nanoseconds began = probe_.now();
  const Nanoseconds recovered = (began - last_timeout_.load()) / kRecoveryRatio;
  const Nanoseconds timeout = std::min(std::clamp(recovered, kMinTimeout, kMaxTimeout), limit);
  while (probe_.default_streams() == WorkProbe::Streams::kBusy) {
    const Nanoseconds now = probe_.now();
    if (now - began >= timeout) {
      last_timeout_ = now;
      return;
    }
    probe_.back_off(now - began);
  }
}

}  // namespace isomem::sdk
