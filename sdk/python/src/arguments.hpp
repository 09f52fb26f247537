// Defines functions whose errors name a wrong argument, which nanobind's own do not.
#pragma once

#include <type_traits>

#include "guard.hpp"

namespace isomem::python {

template <class Type>
[[noreturn]] void refuse_argument(const char* name, nb::handle given) {
  const char* wanted = "a string";
  if constexpr (std::is_same_v<Type, bool>) {
    wanted = "True or False";
  } else if constexpr (std::is_integral_v<Type>) {
    const nb::object number = nb::module_::import_("isomem._scalars").attr("integer")(name, given);
    refuse("{} is {}, which is out of range", name, nb::str(number).c_str());
  }
  const nb::object error = nb::module_::import_("isomem._scalars").attr("wrong_type");
  PyErr_SetObject(PyExc_TypeError, error(name, wanted, given).ptr());
  throw nb::python_error();
}

// An array stays a handle, which Operand checks.
template <class Type>
Type convert_argument(const char* name, nb::handle given) {
  if constexpr (std::is_same_v<Type, nb::handle>) {
    return given;
  } else {
    Type value{};
    if (given.is_none() || !nb::try_cast(given, value)) refuse_argument<Type>(name, given);
    return value;
  }
}

template <class Type>
using AnyObject = nb::handle;

template <class... Types, class... Names>
void define_checked(nb::module_& module, const char* name, void (*function)(Types...),
                    Names... names) {
  module.def(
      name, [=](AnyObject<Types>... given) { function(convert_argument<Types>(names, given)...); },
      (static_cast<void>(names), nb::arg().none())...);
}

}  // namespace isomem::python
