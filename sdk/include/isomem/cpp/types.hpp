// The tag types, exceptions and traits of the C++ interface. Programs include isomem.hpp.
#pragma once

#include <nvshmem.h>

#include <new>
#include <type_traits>
#include <utility>

// One template may be instantiated both in files with device code and in files without. Separate
// inline namespaces keep the linker from merging the two.
#if defined(__CUDACC__) && !defined(NVSHMEM_HOSTLIB_ONLY)
#define ISOMEM_CPP_KERNELS 1
#define ISOMEM_HOST_DEVICE __host__ __device__
#define ISOMEM_CALLS_NAMESPACE with_kernels
#else
#define ISOMEM_CPP_KERNELS 0
#define ISOMEM_HOST_DEVICE
#define ISOMEM_CALLS_NAMESPACE without_kernels
#endif

namespace isomem {

// A call's first argument selects its form. These are enumerators because device code cannot refer
// to a host object.
enum OnHost { on_host };
enum OnThread { on_thread };
enum OnWarp { on_warp };
enum OnBlock { on_block };

struct OnStream {
  isomem_stream stream;
};
constexpr OnStream on_stream(isomem_stream stream) { return {stream}; }

// The built-in operators, for integers, float, double, half and bfloat16.
enum Sum { sum };
enum Product { product };
enum Minimum { minimum };
enum Maximum { maximum };
// For integers.
enum BitAnd { bit_and };
enum BitOr { bit_or };
enum BitXor { bit_xor };

// nvcc compiles a program's own operator for both the CPU and the GPU, unless it is wrapped in one
// of these or is a __device__ lambda.
template <class Operator>
struct HostOnly {
  Operator op;
};
template <class Operator>
struct DeviceOnly {
  Operator op;
};
template <class Operator>
HostOnly<Operator> host_only(Operator op) {
  return {std::move(op)};
}
template <class Operator>
DeviceOnly<Operator> device_only(Operator op) {
  return {std::move(op)};
}

// A host or stream collective has failed. The library has printed the cause, or given it to the
// program's error handler.
class Error : public std::exception {
 public:
  Error(const char* call, int status) : status_(status) {
    snprintf(message_, sizeof message_,
             "%s failed with status %d; the cause went to stderr or to the error handler", call,
             status);
  }
  const char* what() const noexcept override { return message_; }
  int status() const noexcept { return status_; }  // An NVSHMEMX_ERROR_*.

 private:
  int status_;
  char message_[128];
};

// A SymmetricArray could not be allocated. A full heap throws it on every PE, and the job can go
// on.
class AllocationError : public std::bad_alloc {
 public:
  AllocationError(size_t count, size_t element_bytes) {
    snprintf(message_, sizeof message_,
             "isomem::SymmetricArray: the symmetric heap did not give %zu elements of %zu bytes; "
             "the cause went to stderr or to the error handler",
             count, element_bytes);
  }
  const char* what() const noexcept override { return message_; }

 private:
  char message_[192];
};

namespace detail {

template <class T, class... Listed>
inline constexpr bool kIsOneOf = (std::is_same_v<T, Listed> || ...);

template <class Operator>
inline constexpr bool kIsBitwise = kIsOneOf<Operator, BitAnd, BitOr, BitXor>;
template <class Operator>
inline constexpr bool kIsBuiltIn =
    kIsBitwise<Operator> || kIsOneOf<Operator, Sum, Product, Minimum, Maximum>;

template <class T>
inline constexpr bool kIsInteger =
    std::is_integral_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= sizeof(uint64_t);

template <class T, class Operator>
ISOMEM_HOST_DEVICE constexpr void require_built_in() {
  static_assert(kIsInteger<T> || (!kIsBitwise<Operator> &&
                                  kIsOneOf<T, float, double, isomem_half, isomem_bfloat16>),
                "this built-in operator is not for this type; pass a lambda or a functor");
}

// Returns sizeof(T), and checks that a T can be copied as plain bytes.
template <class T>
ISOMEM_HOST_DEVICE constexpr size_t element_bytes() {
  // CUDA's 16-bit floats declare copy operations, which only copy their bits.
  static_assert(std::is_trivially_copyable_v<T> ||
                    kIsOneOf<std::remove_cv_t<T>, isomem_half, isomem_bfloat16>,
                "Isomem moves only trivially copyable types");
  return sizeof(T);
}

// Saturates instead of wrapping, so that the library rejects a huge size.
template <class T>
constexpr size_t bytes_of(size_t count) {
  return count <= SIZE_MAX / element_bytes<T>() ? count * sizeof(T) : SIZE_MAX;
}

// Reads a T from an address of any alignment. T needs no default constructor.
template <class T>
ISOMEM_HOST_DEVICE T read_element(const void* from) {
  union Storage {
    ISOMEM_HOST_DEVICE Storage() {}  // NOLINT(modernize-use-equals-default): that may be deleted.
    T value;
  } storage;
  memcpy(static_cast<void*>(&storage), from, sizeof(T));
  return storage.value;
}

// Whether a T can be loaded and stored directly in the library's buffers, which are 16-byte
// aligned.
template <class T>
inline constexpr bool kIsPlain = alignof(T) <= 16 && std::is_copy_assignable_v<T>;

}  // namespace detail
}  // namespace isomem
