// An argument that is an array of any library, and the checks of its type and shape.
#pragma once

#include <span>
#include <string>

#include "view.hpp"

namespace isomem::python {

std::string name_of(dlpack::Type type);

// It borrows from the array, and is valid for the call whose argument that is.
class Operand {
 public:
  // `stream` is the one on which the call will use the memory.
  Operand(const Job& job, const char* name, nb::handle array, Stream stream);

  const char* name() const { return name_; }
  char* data() const { return static_cast<char*>(tensor_.data) + tensor_.byte_offset; }
  dlpack::Type type() const { return tensor_.type; }
  std::span<const int64_t> shape() const { return {tensor_.shape, tensor_.shape + tensor_.ndim}; }
  std::vector<int64_t> strides() const;
  size_t count() const { return count_; }
  size_t element_bytes() const { return tensor_.type.bits * tensor_.type.lanes / 8; }
  size_t bytes() const { return count_ * element_bytes(); }
  const nb::object& capsule() const { return capsule_; }
  bool is_on_gpu() const;
  bool is_symmetric() const { return is_symmetric_; }
  bool is_read_only() const { return is_read_only_; }
  // Whether it is ordinary host memory, which the program may use as soon as a call returns.
  bool is_private_host_memory() const { return !is_symmetric_ && !is_on_gpu(); }

  void require_contiguous() const;
  void require_writable() const;
  void require_symmetric() const;
  void require_type_of(const Operand& other) const;
  void require_shape_of(const Operand& other) const;

 private:
  bool borrow_through_c_api(nb::handle array);
  void borrow_through_capsule(const Job& job, nb::handle array, Stream stream);

  const char* name_;
  dlpack::Tensor tensor_{};
  nb::object capsule_;
  size_t count_ = 1;
  bool is_read_only_ = false;
  bool is_symmetric_ = false;
};

}  // namespace isomem::python
