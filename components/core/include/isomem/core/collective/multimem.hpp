// The reductions that an NVSwitch can do. multimem_gpu.cuh, or a test's model, specialises this.
#pragma once

#include <isomem/core/collective/operators.hpp>

ISOMEM_BEGIN_CORE

// Specialised for the reductions that the switch can do. Those load one Unit, reduced over all
// members.
template <class T, class Operator>
struct Multimem {
  using Unit = void;
};

ISOMEM_END_CORE
