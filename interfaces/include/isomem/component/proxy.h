/* The proxy component. It executes the requests of host threads and kernels that loads and stores
 * cannot: those to peers that are not mapped, and atomics that must all take one route. */
#ifndef ISOMEM_COMPONENT_PROXY_H
#define ISOMEM_COMPONENT_PROXY_H

#include <isomem/abi/heap.h>
#include <isomem/abi/state.h>
#include <isomem/abi/transport.h>

ISOMEM_BEGIN_C

typedef struct isomem_proxy isomem_proxy;

/* The heaps whose addresses a request may name. */
enum {
  ISOMEM_SPACE_HEAP = 0,
  ISOMEM_SPACE_HOST_SCRATCH = 1,
  ISOMEM_SPACE_DEVICE_SCRATCH = 2,
  ISOMEM_SPACE_HOST_BUFFERS = 3, /* The teams' network buffers. */
  ISOMEM_SPACE_DEVICE_BUFFERS = 4,
  ISOMEM_SPACE_COUNT = 5
};

typedef struct isomem_proxy_config {
  size_t size;
  const isomem_job* job;
  /* The transports to try, best first. The first in PE 0's list that works on every PE is used.
   * With none, all peers must be mapped, and the proxy only executes kernels' atomics on a host
   * heap. */
  const isomem_transport_plugin* const* transports;
  size_t transport_count;
  int32_t transports_agree; /* Nonzero on all PEs if their lists are known to be the same. */
  /* A transport works if each PE can exchange a word with these PEs, each of which must list it in
   * turn. Either all PEs have some or none has. */
  const int32_t* probe_peers;
  size_t probe_count;
  void* cuda_context; /* A CUcontext. If it is null, there is no ring for kernels. */
  const char* gpu_pci_address;
  int32_t node_rank;
  int32_t heap_memory; /* ISOMEM_MEMORY_* */
  /* The PE's host state, for stall reports and for mapped peers. Its heap fields must be set before
   * the first request. */
  const isomem_state* host_state;

  /* Called on the progress thread for a failure that no waiting caller will return. `pe` is -1 if
   * no one peer is the cause. */
  void* context;
  void (*failed)(void* context, isomem_status status, int32_t pe, const char* message);
} isomem_proxy_config;

ISOMEM_EXPORT const char* isomem_proxy_version(void);

/* Collective over the job. If no candidate works, the message says why each was rejected. */
ISOMEM_EXPORT isomem_status isomem_proxy_create(const isomem_proxy_config* config,
                                                isomem_proxy** out, isomem_error* error);
/* Not collective. Call it after a quiet and a barrier over the bootstrap. */
ISOMEM_EXPORT void isomem_proxy_destroy(isomem_proxy* proxy);

/* The transport, its device and the route of atomics, for the log. */
ISOMEM_EXPORT const char* isomem_proxy_description(const isomem_proxy* proxy);
/* The `device` of the transport's capabilities, or "" if there is no transport. */
ISOMEM_EXPORT const char* isomem_proxy_transport_device(const isomem_proxy* proxy);
/* The nominal rate of this PE's ports, or zero if it is not known. */
ISOMEM_EXPORT uint64_t isomem_proxy_link_bytes_per_second(const isomem_proxy* proxy);
/* The ring's address in GPU memory, for the kernels' state. Null if there is no GPU. */
ISOMEM_EXPORT const struct isomem_ring* isomem_proxy_ring(const isomem_proxy* proxy);

/* Collective over `group`: registers a new region of a heap and exchanges its remote keys (see the
 * observer in isomem_heap_config). The group's allgather may itself use the proxy. With a
 * transport, `addresses` receives each member's address of the region, by rank. */
ISOMEM_EXPORT isomem_status isomem_proxy_attach(isomem_proxy* proxy, int32_t space,
                                                const isomem_group* group,
                                                const isomem_region* region, uint64_t* addresses,
                                                isomem_error* error);
ISOMEM_EXPORT void isomem_proxy_detach(isomem_proxy* proxy, int32_t space,
                                       const isomem_region* region);

/* Whether this PE has attached GPU memory that the transport could not register. Traffic to and
 * from such memory is copied through host memory, so pinned host memory is the quicker operand. */
ISOMEM_EXPORT int isomem_proxy_stages_gpu_memory(isomem_proxy* proxy);

/* From any thread: requests may now name the queues from 1 to `count`, besides the default one. */
ISOMEM_EXPORT void isomem_proxy_open_queues(isomem_proxy* proxy, uint32_t count);

/* Executes one request, from any host thread. A QUIET also covers the requests that finished
 * kernels left in the ring. A wait for a peer ends if that peer fails, but not on an abort. */
ISOMEM_EXPORT isomem_status isomem_proxy_execute(isomem_proxy* proxy, const isomem_request* request,
                                                 uint64_t* result, isomem_error* error);
/* Polls the ring and the transport once on this thread, unless another thread is doing so. */
ISOMEM_EXPORT void isomem_proxy_progress(isomem_proxy* proxy);

/* From any thread, when a PE is known to be dead: requests to it fail with PEER_FAILED. */
ISOMEM_EXPORT void isomem_proxy_fail_peer(isomem_proxy* proxy, int32_t pe, const char* message);
/* From any thread: the reason why requests to `pe` fail, or null if they do not. The text is valid
 * until the proxy is destroyed. */
ISOMEM_EXPORT const char* isomem_proxy_peer_failure(isomem_proxy* proxy, int32_t pe);

/* Registers private memory that will often be a local operand, which saves staging it. */
ISOMEM_EXPORT isomem_status isomem_proxy_register_buffer(isomem_proxy* proxy, void* address,
                                                         uint64_t bytes, isomem_error* error);
ISOMEM_EXPORT void isomem_proxy_unregister_buffer(isomem_proxy* proxy, void* address);

ISOMEM_END_C

#endif
