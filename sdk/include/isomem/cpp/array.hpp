// Owning arrays of symmetric memory, and views of them. Programs include isomem.hpp, not this file.
#pragma once

#include <isomem/cpp/types.hpp>

namespace isomem {

// A pointer to symmetric elements and their count, to pass by value to kernels.
template <class T>
class SymmetricView {
 public:
  SymmetricView() = default;
  ISOMEM_HOST_DEVICE SymmetricView(T* data, size_t size) : data_(data), size_(size) {}
  template <class Mutable, std::enable_if_t<std::is_same_v<const Mutable, T>, int> = 0>
  ISOMEM_HOST_DEVICE SymmetricView(SymmetricView<Mutable> other)
      : data_(other.data()), size_(other.size()) {}

  ISOMEM_HOST_DEVICE T* data() const { return data_; }
  ISOMEM_HOST_DEVICE size_t size() const { return size_; }
  ISOMEM_HOST_DEVICE bool empty() const { return size_ == 0; }
  ISOMEM_HOST_DEVICE SymmetricView subview(size_t first, size_t count) const {
    return {data_ + first, count};
  }

  // This PE's elements. The host can touch them only on a host heap.
  ISOMEM_HOST_DEVICE T& operator[](size_t index) const { return data_[index]; }
  ISOMEM_HOST_DEVICE T* begin() const { return data_; }
  ISOMEM_HOST_DEVICE T* end() const { return data_ + size_; }

  // Another PE's elements, or null if loads and stores cannot reach them.
  ISOMEM_HOST_DEVICE T* data_on(int pe) const { return static_cast<T*>(nvshmem_ptr(data_, pe)); }

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
};

// Construction and destruction are collective over all PEs, like nvshmem_malloc and nvshmem_free.
// Neither waits for running kernels. An empty array does not communicate.
template <class T>
class SymmetricArray {
 public:
  SymmetricArray() = default;

  // The elements are not initialised.
  explicit SymmetricArray(size_t count)
      : SymmetricArray(alignof(T) <= kHeapAlignment
                           ? nvshmem_malloc(detail::bytes_of<T>(count))
                           : nvshmem_align(alignof(T), detail::bytes_of<T>(count)),
                       count) {}

  // Every PE's elements are all zero bytes before any PE returns.
  static SymmetricArray zeroed(size_t count) {
    static_assert(alignof(T) <= kHeapAlignment, "a zeroed array is aligned to at most 256 bytes");
    return {nvshmem_calloc(count, detail::element_bytes<T>()), count};
  }

  SymmetricArray(SymmetricArray&& other) noexcept : view_(other.release()), job_(other.job_) {}
  SymmetricArray& operator=(SymmetricArray&& other) noexcept {
    const SymmetricView<T> taken = other.release();
    reset();
    view_ = taken;
    job_ = other.job_;
    return *this;
  }
  ~SymmetricArray() { reset(); }

  // An array may outlive nvshmem_finalize, which has already freed its block. After a later init
  // the same address may belong to another allocation.
  void reset() noexcept {
    T* const block = release().data();
    if (block != nullptr && job_ == isomem_finished_jobs()) nvshmem_free(block);
  }

  // Gives up ownership. The caller must call nvshmem_free.
  [[nodiscard]] SymmetricView<T> release() noexcept {
    const SymmetricView<T> released = view_;
    view_ = {};
    return released;
  }

  SymmetricView<T> view() { return view_; }
  SymmetricView<const T> view() const { return view_; }
  operator SymmetricView<T>() & { return view_; }
  operator SymmetricView<const T>() const& { return view_; }
  operator SymmetricView<const T>() const&& = delete;

  size_t size() const { return view_.size(); }
  bool empty() const { return view_.empty(); }
  T* data() { return view_.data(); }
  const T* data() const { return view_.data(); }

  // On a host heap only.
  T& operator[](size_t index) { return view_[index]; }
  const T& operator[](size_t index) const { return view_[index]; }
  T* begin() { return view_.begin(); }
  const T* begin() const { return view_.begin(); }
  T* end() { return view_.end(); }
  const T* end() const { return view_.end(); }

 private:
  static constexpr size_t kHeapAlignment = 256;

  SymmetricArray(void* block, size_t count)
      : view_(static_cast<T*>(block), count), job_(isomem_finished_jobs()) {
    if (block == nullptr && count != 0) throw AllocationError(count, sizeof(T));
  }

  SymmetricView<T> view_;
  uint64_t job_ = 0;
};

}  // namespace isomem
