// The host and stream forms, each behind a function that takes a Call.
#include "catalogue/names.hpp"
#include "catalogue/operands.hpp"

namespace conformance {
namespace {

#define WITH_STREAM(...) (__VA_ARGS__ __VA_OPT__(, ) static_cast<isomem_stream>(stream))
#define ENTRY(form, name, stem, op, variant, T, result, arguments)                      \
  uint64_t call_##name([[maybe_unused]] const Call& c, [[maybe_unused]] void* stream) { \
    return result(name arguments);                                                      \
  }
HOST_NAMES
#undef ENTRY

#define ENTRY(form, name, stem, op, variant, T, result, arguments) \
  {#name, stem, Form::form, Op::op, Variant::variant, kType<T>, call_##name, nullptr, 0},
constexpr Function kHostFunctions[] = {HOST_NAMES};
#undef ENTRY

}  // namespace

Table host_table() { return {kHostFunctions, sizeof kHostFunctions / sizeof(Function)}; }

}  // namespace conformance
