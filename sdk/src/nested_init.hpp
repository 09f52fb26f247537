// Checks that an init with a unique id or a communicator names the job that the process is in, or
// is joining on another thread.
#pragma once

#include <isomem/component/runtime.h>

#include <isomem/support/fail.hpp>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <tuple>

namespace isomem::sdk {

class NestedInitCheck {
 public:
  // Registers an init, until the result is destroyed. Call it before waiting for another thread's
  // init, because that one may be waiting for the very rank that `args` name.
  std::shared_ptr<void> enter(const isomem_runtime_args& args) {
    if (args.unique_id == nullptr) return nullptr;
    const Request request{id_in(args), args.rank, args.count};
    std::unique_lock lock(mutex_);
    std::shared_ptr<Request> current = in_progress_.lock();
    if (!current) in_progress_ = current = std::make_shared<Request>(request);
    if (*current == request) return current;
    current.reset();
    lock.unlock();
    support::check(isomem_runtime_check_nested_init, nullptr, &args);
    return nullptr;
  }

  // The caller must serialise calls of these two.
  void note_first(const isomem_runtime_args& args) { used_ids_ = {id_in(args)}; }

  void check_nested(const isomem_runtime* runtime, const isomem_runtime_args& args) {
    if (args.bootstrap == nullptr) return;
    if (args.unique_id == nullptr || !used_ids_.contains(id_in(args))) {
      support::check(isomem_runtime_check_nested_init, runtime, &args);
      used_ids_.insert(id_in(args));
      return;
    }
    const isomem_runtime_view& view = *isomem_runtime_get_view(runtime);
    if (args.rank == view.my_pe && args.count == view.n_pes) return;
    support::fail(ISOMEM_ERROR_INVALID_VALUE,
                  "attr has rank {} of {}, but this id has made the process PE {} of {}", args.rank,
                  args.count, view.my_pe, view.n_pes);
  }

 private:
  using Request = std::tuple<std::string, int32_t, int32_t>;

  static std::string id_in(const isomem_runtime_args& args) {
    if (args.unique_id == nullptr) return "";
    return {static_cast<const char*>(args.unique_id), ISOMEM_UNIQUE_ID_BYTES};
  }

  std::mutex mutex_;
  std::weak_ptr<Request> in_progress_;
  std::set<std::string> used_ids_;  // A unique id can bootstrap its processes only once.
};

}  // namespace isomem::sdk
