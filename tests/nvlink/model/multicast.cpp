// The driver's multicast objects.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <span>

#include "state.hpp"

using namespace gpu_model;

namespace {

constexpr size_t kRecommendedGranularity = 512 << 20;

Allocation& object_of(CUmemGenericAllocationHandle handle) {
  Allocation& object = *allocation_of(handle);
  if (object.header->devices == 0) violation("memory is used as a multicast object");
  return object;
}

std::span<Member> members_of(const Allocation& object) {
  return {object.header->members, object.header->devices};
}

Member* own_member(const Allocation& object) {
  const auto members = members_of(object);
  const auto found = std::ranges::find(members, own_gpu(), &Member::gpu);
  return found != members.end() ? &*found : nullptr;
}

char* view_of(Allocation& object, const Binding& binding) {
  std::shared_ptr<char>& view = object.views[binding.memory.inode];
  if (view == nullptr) {
    const int descriptor = binding.memory.open();
    if (descriptor < 0) violation("bound memory has been freed");
    view = {Allocation(descriptor).map(nullptr),
            [bytes = binding.bytes](char* start) { munmap(start, bytes); }};
    mprotect(view.get(), binding.bytes, PROT_READ | PROT_WRITE);
  }
  return view.get();
}

}  // namespace

void gpu_model::require_all_joined(const Allocation& object) {
  if (std::atomic_ref(object.header->joined) == object.header->devices) return;
  violation("a map or a bind would block, as not all devices have been added");
}

std::vector<char*> gpu_model::multicast_targets(const void* address) {
  const std::lock_guard lock(state().mutex);
  const auto pointer = reinterpret_cast<CUdeviceptr>(address);
  const auto* mapping = range_holding(state().mappings, pointer);
  if (mapping == nullptr || !mapping->second.accessible ||
      mapping->second.allocation->header->devices == 0) {
    violation("a multimem instruction is given what is not a multicast address");
  }
  Allocation& object = *mapping->second.allocation;
  const size_t offset = pointer - mapping->first;
  std::vector<char*> targets;
  for (const Member& member : members_of(object)) {
    const Binding* binding = std::ranges::find_if(
        member.bindings, [&](const Binding& one) { return offset - one.offset < one.bytes; });
    if (binding == std::end(member.bindings)) violation("a member has bound nothing there");
    targets.push_back(view_of(object, *binding) + (offset - binding->offset));
  }
  return targets;
}

CUresult cuMulticastGetGranularity(size_t* granularity, const CUmulticastObjectProp*,
                                   CUmulticastGranularity_flags option) {
  GPU_MODEL_CALL(cuMulticastGetGranularity);
  if (!machine().multicast) return CUDA_ERROR_NOT_SUPPORTED;
  *granularity =
      option == CU_MULTICAST_GRANULARITY_MINIMUM ? kGranularity : kRecommendedGranularity;
  return CUDA_SUCCESS;
}

CUresult cuMulticastCreate(CUmemGenericAllocationHandle* mcHandle,
                           const CUmulticastObjectProp* prop) {
  GPU_MODEL_CALL(cuMulticastCreate);
  if (!machine().multicast) return CUDA_ERROR_NOT_SUPPORTED;
  if (prop->numDevices < 2 || prop->numDevices > std::extent_v<decltype(Header::members)> ||
      prop->size == 0 || prop->size % kGranularity != 0 || prop->flags != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  CUmemAllocationProp sharing{};
  sharing.requestedHandleTypes = static_cast<CUmemAllocationHandleType>(prop->handleTypes);
  const auto object = std::make_shared<Allocation>(prop->size, sharing);
  object->header->devices = prop->numDevices;
  for (Member& member : members_of(*object)) member.gpu = -1;
  *mcHandle = hold(object);
  return CUDA_SUCCESS;
}

CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle mcHandle, CUdevice dev) {
  GPU_MODEL_CALL(cuMulticastAddDevice);
  const Allocation& object = object_of(mcHandle);
  if (!machine().multicast) return CUDA_ERROR_NOT_SUPPORTED;
  if (dev != 0 || own_member(object) != nullptr) return CUDA_ERROR_INVALID_DEVICE;
  const unsigned index = std::atomic_ref(object.header->joined)++;
  if (index >= object.header->devices) violation("too many devices are added");
  object.header->members[index].gpu = own_gpu();
  return CUDA_SUCCESS;
}

CUresult cuMulticastBindAddr(CUmemGenericAllocationHandle mcHandle, size_t mcOffset,
                             CUdeviceptr memptr, size_t size, unsigned long long flags) {
  GPU_MODEL_CALL(cuMulticastBindAddr);
  Allocation& object = object_of(mcHandle);
  require_all_joined(object);
  Member* member = own_member(object);
  const auto mapping = state().mappings.find(memptr);
  if (member == nullptr || mapping == state().mappings.end() || size != mapping->second.bytes ||
      mcOffset % kGranularity != 0 || mcOffset + size > object.header->bytes || flags != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const std::shared_ptr<Allocation>& memory = mapping->second.allocation;
  const auto overlaps = [&](const Binding& one) {
    return one.offset < mcOffset + size && mcOffset < one.offset + one.bytes;
  };
  if (memory->header->gpu != own_gpu() || memory->header->properties.requestedHandleTypes == 0 ||
      std::ranges::any_of(member->bindings, overlaps)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  Binding* entry = std::ranges::find(member->bindings, size_t{0}, &Binding::bytes);
  if (entry == std::end(member->bindings)) return CUDA_ERROR_OUT_OF_MEMORY;
  *entry = {mcOffset, size, memory->name()};
  object.bound[mcOffset] = memory;
  return CUDA_SUCCESS;
}

CUresult cuMulticastUnbind(CUmemGenericAllocationHandle mcHandle, CUdevice dev, size_t mcOffset,
                           size_t size) {
  const std::lock_guard lock(state().mutex);
  Allocation& object = object_of(mcHandle);
  Member* member = dev == 0 ? own_member(object) : nullptr;
  if (member == nullptr) violation("a device that was not added is unbound");
  Binding* entry = std::ranges::find_if(member->bindings, [&](const Binding& one) {
    return one.offset == mcOffset && one.bytes == size;
  });
  if (entry == std::end(member->bindings)) violation("an unbind matches no bind");
  *entry = {};
  object.bound.erase(mcOffset);
  return CUDA_SUCCESS;
}
