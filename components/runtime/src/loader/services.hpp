// What one PE lends to components and plugins: its settings, its log and a signature.
#pragma once

#include <isomem/abi/services.h>

#include <new>
#include <string>

#include "settings/log.hpp"
#include "settings/settings.hpp"

namespace isomem::runtime {

class Services {
 public:
  // Checks the settings.
  explicit Services(Settings settings = Settings());

  // A wrong value takes its default until check(), so that the PE can first join its job and then
  // fail together with the others.
  explicit Services(std::nothrow_t, Settings settings = Settings());

  // With just these variables, and no file.
  explicit Services(Environment environment) : Services(Settings({std::move(environment)})) {}

  // Throws support::Error, naming every variable that is wrong.
  void check() const;

  const isomem_services& table() const { return table_; }
  void set_pe(int pe) { log_.set_pe(pe); }

  // A NAME=value line, in one order, for each setting that must be equal on all PEs.
  std::string agreed_settings() const;

  // Prints what NVSHMEM_VERSION, NVSHMEM_INFO, misspelt or ignored variables and the files'
  // unreadable lines call for.
  void announce();

 private:
  std::string list_settings() const;

  Settings settings_;
  Log log_;
  isomem_services table_;
};

}  // namespace isomem::runtime
