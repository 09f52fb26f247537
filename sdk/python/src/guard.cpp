// The hooks by which the library reports to a Guard.
#include "guard.hpp"

namespace isomem::python {
namespace {

// The GIL protects these three.
int guard_count = 0;
bool out_of_step = false;
bool is_sanitized = false;

unsigned long main_thread = 0;
// It is kept for ever, since nothing can be imported by a destructor that runs as Python exits.
nb::handle call_site_function;

}  // namespace

Guard::Guard(CallKind kind) : kind_(kind), caller_{.context = this} {
  if (kind == CallKind::kCollective && out_of_step) {
    refuse("a collective was interrupted, so this PE is out of step with the others and must exit");
  }
  caller_.on_error = [](void* self, const char* call, int status, const char* message) {
    std::optional<support::Error>& error = static_cast<Guard*>(self)->error_;
    if (!error) error.emplace(status, fmt::format("{}: {}", call, message));
  };
  caller_.is_interrupted = [](void* self) {
    return static_cast<int>(static_cast<Guard*>(self)->is_interrupted());
  };
  if (is_sanitized) set_call_site(find_call_site());
  outer_ = isomem_set_caller(&caller_);
  ++guard_count;
}

Guard::~Guard() {
  --guard_count;
  isomem_set_caller(outer_);
}

void Guard::check() {
  if (interruption_) throw nb::python_error(std::move(*interruption_));
  if (error_) throw support::Error(*error_);
}

bool Guard::is_interrupted() {
  // Only that thread runs handlers, and a daemon thread must not take the GIL while Python exits.
  if (PyThread_get_thread_ident() != main_thread) return false;
  const nb::gil_scoped_acquire acquired;
  if (!interruption_ && PyErr_CheckSignals() != 0) {
    interruption_.emplace();
    if (kind_ == CallKind::kCollective) out_of_step = true;
  }
  return interruption_.has_value();
}

void Guard::set_call_site(std::string site) {
  call_site_ = std::move(site);
  caller_.call_site = call_site_.c_str();
}

std::string find_call_site() { return nb::bytes(call_site_function()).c_str(); }

int Guard::count() { return guard_count; }

void note_job_state(const isomem_state& state) {
  is_sanitized = (state.flags & ISOMEM_STATE_SANITIZE) != 0;
}

void prepare_guards() {
  call_site_function =
      nb::getattr(nb::module_::import_("isomem._call_site"), "call_site").release();
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  main_thread = nb::cast<unsigned long>(thread.attr("ident"));
}

bool is_out_of_step() { return out_of_step; }

}  // namespace isomem::python
