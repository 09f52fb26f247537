// A kernel's way to the proxy.
#pragma once

#include <isomem/core/call.hpp>

ISOMEM_BEGIN_CORE

ISOMEM_FN uint64_t ring_submit(Call call, isomem_request request) {
  fail(call, {ISOMEM_CAUSE_WAITING_PROXY, request.kind, request.pe});
}

ISOMEM_END_CORE
