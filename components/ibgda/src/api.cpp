// The C interface.
#include "ibgda.hpp"

using isomem::ibgda::Ibgda;
using isomem::support::to_status;

struct isomem_ibgda {
  std::unique_ptr<Ibgda> self;
};

const char* isomem_ibgda_version() { return ISOMEM_PROJECT_VERSION; }

isomem_status isomem_ibgda_create(const isomem_ibgda_config* config, isomem_ibgda** out,
                                  isomem_error* error) {
  return to_status(error, [&] {
    std::unique_ptr<Ibgda> started = Ibgda::start(*config);
    *out = started ? new isomem_ibgda{std::move(started)} : nullptr;
  });
}

void isomem_ibgda_destroy(isomem_ibgda* ibgda) { delete ibgda; }

const char* isomem_ibgda_description(const isomem_ibgda* ibgda) {
  return ibgda->self->description().c_str();
}

isomem_ibgda_state* isomem_ibgda_device_state(const isomem_ibgda* ibgda) {
  return ibgda->self->device_state();
}

isomem_status isomem_ibgda_attach(isomem_ibgda* ibgda, const isomem_group* group,
                                  const isomem_region* region, const uint64_t* addresses,
                                  isomem_error* error) {
  return to_status(error, [&] { ibgda->self->attach(*group, *region, addresses); });
}

void isomem_ibgda_detach(isomem_ibgda* ibgda, const isomem_region* region) {
  // Only a GPU that has failed refuses the new region table, and its kernels are gone.
  isomem::support::ignore_errors([&] { ibgda->self->detach(*region); });
}

isomem_status isomem_ibgda_add_queue(isomem_ibgda* ibgda, const isomem_group* world,
                                     isomem_error* refusal, isomem_error* error) {
  return to_status(error, [&] {
    *refusal = {};
    ibgda->self->add_queue(*world).value_or("").copy(refusal->message, sizeof refusal->message - 1);
  });
}

isomem_status isomem_ibgda_execute(isomem_ibgda* ibgda, const isomem_request* request,
                                   uint64_t* result, isomem_error* error) {
  return to_status(error, [&] { *result = ibgda->self->execute(*request); });
}

void isomem_ibgda_retire_peer(isomem_ibgda* ibgda, int32_t pe) {
  // As in detach, only a GPU that has failed refuses.
  isomem::support::ignore_errors([&] { ibgda->self->retire_peer(pe); });
}
