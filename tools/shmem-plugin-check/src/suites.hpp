// The checks of each kind of plugin.
#pragma once

#include <isomem/abi/bootstrap.h>
#include <isomem/abi/transport.h>

#include <span>

#include "report.hpp"

namespace isomem::check {

class Pe;

struct TransportCheck {
  const char* name;
  const char* claim;
  uint64_t needs;  // Capability flags.
  // Runs on every PE. Unless it says `opens`, it starts open, and is closed if it ends so.
  void (*body)(Pe&);
  bool opens = false;
};

std::span<const TransportCheck> message_checks();
std::span<const TransportCheck> memory_checks();
std::span<const TransportCheck> failure_checks();

void check_transport(const isomem_transport_plugin* table, const isomem_services& services,
                     const Options& options, Report& report);
void check_bootstrap(const isomem_bootstrap_plugin* table, const isomem_services& services,
                     const Options& options, Report& report);

}  // namespace isomem::check
