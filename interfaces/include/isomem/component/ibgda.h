/* The IBGDA component: the host's half of GPUDirect Async. It creates and connects the QPs that
 * kernels post to, registers the heap with the NIC, and carries out the host's own requests. It
 * works beside the proxy, which gets whatever the NIC cannot do. */
#ifndef ISOMEM_COMPONENT_IBGDA_H
#define ISOMEM_COMPONENT_IBGDA_H

#include <isomem/abi/heap.h>
#include <isomem/abi/nic.h>
#include <isomem/abi/state.h>

ISOMEM_BEGIN_C

typedef struct isomem_ibgda isomem_ibgda;

typedef struct isomem_ibgda_config {
  size_t size;
  const isomem_job* job;
  void* cuda_context; /* A CUcontext, or null. */
  const char* gpu_pci_address;
  const char* transport_device; /* As in isomem_nic_args. */
  int32_t node_rank;
  int32_t heap_memory; /* ISOMEM_MEMORY_* */
  /* The ISOMEM_IBGDA_REVISION of the program's kernels, or zero if some have no IBGDA code. */
  uint32_t kernel_revision;
  isomem_state* host_state; /* The CPU's state, whose `ibgda` field the component sets. */

  void* context; /* The first argument of the functions below, which any thread may call. */
  isomem_status (*load_plugin)(void* context, const isomem_nic_plugin** out, isomem_error* error);
  /* Gives zeroed GPU memory, aligned to 256 bytes, that outlives the component. It is null in a job
   * with no GPU, where host threads post the WQEs that kernels otherwise would. */
  isomem_status (*allocate_on_gpu)(void* context, uint64_t bytes, void** out, isomem_error* error);
  /* Copies from host memory, and returns when that is done. It needs no SM, so it runs beside
   * kernels. */
  isomem_status (*write_to_gpu)(void* context, void* to, const void* from, uint64_t bytes,
                                isomem_error* error);
  /* Has the proxy carry out a request, as isomem_proxy_execute does. */
  isomem_status (*execute_by_proxy)(void* context, const isomem_request* request, uint64_t* result,
                                    isomem_error* error);
  /* Called once for each PE to which a WQE has failed. */
  void (*failed)(void* context, int32_t pe, const char* message);
} isomem_ibgda_config;

ISOMEM_EXPORT const char* isomem_ibgda_version(void);

/* Collective over the job. If any PE cannot use its NIC, the call still succeeds: all PEs get null,
 * and PE 0 logs a warning with the cause. */
ISOMEM_EXPORT isomem_status isomem_ibgda_create(const isomem_ibgda_config* config,
                                                isomem_ibgda** out, isomem_error* error);
/* Local, after a quiet and a barrier. */
ISOMEM_EXPORT void isomem_ibgda_destroy(isomem_ibgda* ibgda);

/* The NIC, the number of QPs and who rings the doorbells, for the log. */
ISOMEM_EXPORT const char* isomem_ibgda_description(const isomem_ibgda* ibgda);
/* For the GPU's isomem_state: an address in GPU memory, or null if there is no GPU. */
ISOMEM_EXPORT struct isomem_ibgda_state* isomem_ibgda_device_state(const isomem_ibgda* ibgda);

/* A heap's observer: see isomem_heap_config. A region that some member cannot register with its NIC
 * is left to the proxy on all members, which is no error. `addresses` has each member's address of
 * the region, by rank. */
ISOMEM_EXPORT isomem_status isomem_ibgda_attach(isomem_ibgda* ibgda, const isomem_group* group,
                                                const isomem_region* region,
                                                const uint64_t* addresses, isomem_error* error);
ISOMEM_EXPORT void isomem_ibgda_detach(isomem_ibgda* ibgda, const isomem_region* region);

/* Collective, and allowed while kernels run: creates the program's next queue, which is one more QP
 * to every PE, connected as the default queue's are. `refusal` is then empty. If a NIC refuses a
 * QP, no PE has the queue, and all get the reason in `refusal`. */
ISOMEM_EXPORT isomem_status isomem_ibgda_add_queue(isomem_ibgda* ibgda, const isomem_group* world,
                                                   isomem_error* refusal, isomem_error* error);

/* From any host thread. With a GPU, a QUIET covers all PEs and queues, and also the WQEs that
 * finished kernels have posted. The abort word does not end a wait for a peer; the failure of a QP
 * does, once the NIC has finished with the buffers. Later quiets skip that QP. */
ISOMEM_EXPORT isomem_status isomem_ibgda_execute(isomem_ibgda* ibgda, const isomem_request* request,
                                                 uint64_t* result, isomem_error* error);

/* From any thread, once the program has been told that `pe` has failed: kernels' quiets skip those
 * of their QPs to it that have no WQE outstanding. The next host QUIET deals with the others. */
ISOMEM_EXPORT void isomem_ibgda_retire_peer(isomem_ibgda* ibgda, int32_t pe);

ISOMEM_END_C

#endif
