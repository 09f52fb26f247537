// One PE of a job of real processes on a modelled machine. Every PE runs every test.
#pragma once

#include <gtest/gtest.h>
#include <isomem/component/runtime.h>

#include <isomem/core/call/call.hpp>
#include <isomem/support/agreement.hpp>
#include <map>
#include <string>

#include "model/gpu_model.hpp"
#include "vmm_buffer.hpp"

namespace isomem::nvlink {

inline constexpr int kPes = 6;

class ModelPe {
 public:
  using Settings = std::map<std::string, std::string>;

  // Collective, as are the destructor and most functions. It must leave nothing in the driver.
  explicit ModelPe(const gpu_model::Machine& machine, Settings settings = {});
  ModelPe(const ModelPe&) = delete;
  ModelPe& operator=(const ModelPe&) = delete;
  ~ModelPe();

  core::Call call() const { return {state, "test"}; }
  void barrier() const;

  char* allocate(size_t bytes) const;
  char* adopt(void* buffer, size_t bytes, int flags = 0, const void* wanted = nullptr) const;
  char* adopt(const VmmBuffer& buffer, const void* wanted = nullptr) const {
    return adopt(buffer.get(), buffer.bytes, 0, wanted);
  }
  void disown(void* address, size_t bytes) const;
  int split(int start, int stride, int count) const;
  std::vector<int> members(int team) const;

  // Sums over a team, by core's own choice of algorithm, at a small size and a large one.
  void expect_sums(int team) const;
  // Each PE puts to every PE, across `middle` of the heap, and checks what it got at `seen`.
  void expect_reachable(char* middle, const char* seen) const;
  void expect_reachable(char* middle) const { expect_reachable(middle, middle); }

  const int me = gpu_model::own_gpu();
  isomem_runtime* runtime = nullptr;
  const isomem_runtime_view* view = nullptr;
  isomem_state state{};  // The GPU's.

 private:
  Settings settings_;
  size_t objects_before_ = gpu_model::live_objects();
};

template <class Body>
void expect_refusal(Body&& body, const std::string& phrase) {
  isomem_error error{};
  EXPECT_NE(support::to_status(&error, body), ISOMEM_OK) << phrase;
  EXPECT_NE(std::string(error.message).find(phrase), std::string::npos)
      << phrase << " is not in: " << error.message;
}

}  // namespace isomem::nvlink
