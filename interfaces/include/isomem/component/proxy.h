/* The proxy component: carries out requests, from the host and from kernels, that load and store
 * cannot: those to unmapped peers, and atomics that need one owner. */
#ifndef ISOMEM_ABI_PROXY_H
#define ISOMEM_ABI_PROXY_H

#include <isomem/abi/heap.h>
#include <isomem/abi/state.h>
#include <isomem/abi/transport.h>

ISOMEM_BEGIN_C

typedef struct isomem_proxy isomem_proxy;

/* The heaps whose addresses a request may name. */
enum { ISOMEM_SPACE_HEAP = 0, ISOMEM_SPACE_HOST_SCRATCH = 1, ISOMEM_SPACE_DEVICE_SCRATCH = 2 };

typedef struct isomem_proxy_config {
  size_t size;
  const isomem_job* job;
  /* Candidates, best first: PE 0's first that opens, by name, on every PE is used. With none, all
   * peers are mapped, and the proxy only does kernels' atomics on a host heap, with CPU atomics. */
  const isomem_transport_plugin* const* transports;
  size_t transport_count;
  void* cuda_context; /* A CUcontext, or null: then there is no ring. */
  const char* gpu_pci_address;
  int32_t node_rank;
  int32_t heap_memory; /* ISOMEM_MEMORY_* */
  /* The CPU's state, for waits and mapped peers. Its heap fields are set before the first request.
   */
  const isomem_state* host_state;

  /* Called on the proxy's thread for a failure that no caller is waiting to hear; `pe` may be -1.
   */
  void* context;
  void (*failed)(void* context, isomem_status status, int32_t pe, const char* message);
} isomem_proxy_config;

ISOMEM_EXPORT const char* isomem_proxy_version(void);

/* Collective over the job. If no candidate works, the message says why each was rejected. */
ISOMEM_EXPORT isomem_status isomem_proxy_create(const isomem_proxy_config* config,
                                                isomem_proxy** out, isomem_error* error);
/* Local, after a quiet and a barrier over the bootstrap. */
ISOMEM_EXPORT void isomem_proxy_destroy(isomem_proxy* proxy);

/* The transport, its device and the route of atomics, for the log. */
ISOMEM_EXPORT const char* isomem_proxy_description(const isomem_proxy* proxy);
/* For the GPU's state: an address in its memory, or null if there is no GPU. */
ISOMEM_EXPORT const struct isomem_ring* isomem_proxy_ring(const isomem_proxy* proxy);

/* A heap's observer: see isomem_heap_config. The group's allgather may itself use the proxy. */
ISOMEM_EXPORT isomem_status isomem_proxy_attach(isomem_proxy* proxy, int32_t space,
                                                const isomem_group* group,
                                                const isomem_region* region, isomem_error* error);
ISOMEM_EXPORT void isomem_proxy_detach(isomem_proxy* proxy, int32_t space,
                                       const isomem_region* region);

/* From any thread: requests may now name the queues from 1 to `count`, besides the default one. */
ISOMEM_EXPORT void isomem_proxy_open_queues(isomem_proxy* proxy, uint32_t count);

/* From any host thread. A QUIET also covers what finished kernels left in the ring. The abort word
 * does not end a wait for a peer; its failure does. */
ISOMEM_EXPORT isomem_status isomem_proxy_execute(isomem_proxy* proxy, const isomem_request* request,
                                                 uint64_t* result, isomem_error* error);
/* One turn of the proxy's work on the calling thread, unless another thread is at it. */
ISOMEM_EXPORT void isomem_proxy_progress(isomem_proxy* proxy);

/* From any thread, when a PE is known to be dead: requests to it fail with PEER_FAILED. */
ISOMEM_EXPORT void isomem_proxy_fail_peer(isomem_proxy* proxy, int32_t pe, const char* message);
/* From any thread: why requests to `pe` fail, or null if they do not. It lasts as the proxy does.
 */
ISOMEM_EXPORT const char* isomem_proxy_peer_failure(isomem_proxy* proxy, int32_t pe);

/* Private memory that will often be a local operand. It works unregistered too, by staging. */
ISOMEM_EXPORT isomem_status isomem_proxy_register_buffer(isomem_proxy* proxy, void* address,
                                                         uint64_t bytes, isomem_error* error);
ISOMEM_EXPORT void isomem_proxy_unregister_buffer(isomem_proxy* proxy, void* address);

ISOMEM_END_C

#endif
