// The checks of each kind of plugin.
#pragma once

#include <isomem/abi/bootstrap.h>
#include <isomem/abi/transport.h>

#include <span>

#include "report.hpp"

namespace isomem::check {

class Pe;

// Whether the transport is opened for a check, or the check opens it.
enum class Opens { kBeforehand, kItself };

struct TransportCheck {
  const char* name;
  const char* claim;
  uint64_t needs;     // Capability flags.
  void (*body)(Pe&);  // Runs on every PE. A transport that it leaves open is closed afterwards.
  Opens opens = Opens::kBeforehand;
};

std::span<const TransportCheck> message_checks();
std::span<const TransportCheck> memory_checks();
std::span<const TransportCheck> failure_checks();

void check_transport(const isomem_transport_plugin* table, const isomem_services& services,
                     const Options& options, Report& report);
void check_bootstrap(const isomem_bootstrap_plugin* table, const isomem_services& services,
                     const Options& options, Report& report);

}  // namespace isomem::check
