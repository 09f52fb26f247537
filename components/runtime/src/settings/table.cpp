// A new setting is one row here. Afterwards: shmem-info --markdown > docs/settings.md
#include "settings/table.hpp"

namespace isomem::runtime {
namespace settings_rows {

using enum Setting::Trait;

constexpr SettingType kBoolean{SettingType::Kind::kBoolean};
constexpr SettingType kSize{SettingType::Kind::kSize, 1, INT64_MAX};
constexpr SettingType kSeconds{SettingType::Kind::kSeconds};
constexpr SettingType kPlugin{SettingType::Kind::kPlugin};
constexpr SettingType kText{SettingType::Kind::kText};

constexpr SettingType integer(int64_t least, int64_t most) {
  return {SettingType::Kind::kInteger, least, most};
}
constexpr SettingType capacity(int64_t least, int64_t most) {
  return {.kind = SettingType::Kind::kInteger, .least = least, .most = most, .clamps = true};
}
constexpr SettingType whole_seconds(int64_t least, int64_t most) {
  return {SettingType::Kind::kInteger, least, most, "", "s"};
}
constexpr SettingType choice(const char* choices) {
  return {SettingType::Kind::kChoice, 0, 0, choices};
}
constexpr Setting ignored(const char* name, const char* why) {
  return {name, kText, nullptr, kIgnored, why};
}

constexpr SettingType kFamily =
    choice("af_inet af_inet6").also("inet=af_inet ipv4=af_inet inet6=af_inet6 ipv6=af_inet6");

constexpr const char* kUnset = nullptr;
constexpr const char* kOwnIbgda =
    "IBGDA here uses reliable queue pairs on one port, and tunes the rest itself.";
constexpr const char* kOwnHandles =
    "Fabric handles are used just where an NVLink clique spans hosts.";
constexpr const char* kNotUsed = "Neither NCCL nor GDRCopy is used.";
constexpr const char* kOwnTuning = "Collectives choose their own algorithms and scratch sizes.";
constexpr const char* kOwnDesign = "It tunes a part of NVIDIA's library that has no twin here.";
constexpr const char* kOwnPlugins =
    "Isomem loads its own bootstraps; NVSHMEM_PLUGIN_PATH says where else to look for them.";
constexpr const char* kOneNic =
    "A PE uses one NIC, which NVSHMEM_HCA_LIST or its GPU's place picks.";

constexpr Setting kRows[] = {
    {"CONF_FILE", kText, kUnset, kUpstream, "The configuration file that is read last."},

    // The heap.
    {"HEAP_KIND", choice("device sysmem").also("vidmem=device"), kUnset, kUpstream,
     "Where the symmetric heap is. Unset, a process with a current CUDA context or with Isomem "
     "device code gets GPU memory, and any other gets host memory."},
    {"SYMMETRIC_SIZE", kSize, "1 GiB", kAgreed,
     "The heap of each PE when its size is fixed. Otherwise the heap grows on demand."},
    {"DISABLE_CUDA_VMM", kBoolean, "0", kAgreed,
     "Use a heap of fixed size, NVSHMEM_SYMMETRIC_SIZE."},
    {"CUMEM_GRANULARITY", kSize, kUnset, kAgreed,
     "The least step by which the heap grows. Unset, steps suit the request."},
    {"MAX_MEMORY_PER_GPU", kSize, "128 GiB", kAgreed,
     "The address range reserved for each PE's heap, and so the most that it can grow to."},

    // Teams and collectives.
    {"MAX_TEAMS", capacity(0, 65536), "256", kAgreed,
     "How many teams a program may have at once, not counting the built-in ones."},
    {"COLLECTIVE_ALGORITHM", choice("auto packed direct scheduled"), "auto", kAddition | kAgreed,
     "Use one family of collective algorithms wherever it applies, for tests and tuning."},

    // Start-up.
    {"BOOTSTRAP", kPlugin.also("pmi2=pmi pmi-2=pmi"), kUnset, kUpstream,
     "How PEs find each other: uid, pmi, pmix, mpi, shmem, another plugin's name or path, plugin "
     "(see NVSHMEM_BOOTSTRAP_PLUGIN), or none for a job of one PE. Unset, it follows the "
     "launcher."},
    {"BOOTSTRAP_PMI",
     choice("pmi pmi-2 pmi2 pmix").also("pmi1=pmi pmi-1=pmi pmi_2=pmi2 pmi-x=pmix"), "pmi",
     kUpstream,
     "What NVSHMEM_BOOTSTRAP=PMI means. PMI-2 selects the pmi plugin, which speaks PMI-1. Under a "
     "launcher that lacks the interface, NVSHMEM_BOOTSTRAP counts as unset."},
    {"BOOTSTRAP_PLUGIN", kPlugin, kUnset, kUpstream,
     "The name, file name or path of the plugin for NVSHMEM_BOOTSTRAP=plugin. NVIDIA's "
     "nvshmem_bootstrap_NAME.so, in any folder and of any version, stands for Isomem's plugin."},
    {"BOOTSTRAP_UID_SOCK_IFNAME", kText, kUnset, kUpstream,
     "The network interface on which PEs meet by unique id."},
    {"BOOTSTRAP_UID_SOCK_FAMILY", kFamily, kUnset, kUpstream,
     "The address family for that meeting. Unset, IPv4 is preferred."},
    {"BOOTSTRAP_UID_SESSION_ID", kText, kUnset, kUpstream,
     "A fixed ADDRESS:PORT for that meeting."},
    {"BOOTSTRAP_UID_SECRET_FILE", kText, kUnset, kAddition,
     "A file of random bytes that lets PEs meet at that address without passing an id around."},
    {"PLUGIN_PATH", kText, kUnset, kAddition,
     "Folders, with colons between them, that are searched for plugins before lib/isomem."},
    {"NODE_NAME", kText, kUnset, kAddition,
     "PEs with different names count as different nodes, even on one host."},

    // Routes between PEs.
    {"DISABLE_P2P", kBoolean, "0", kAgreed, "Map no peer's memory; use the transport for all."},
    {"DISABLE_PROXY_CONTEXT", kBoolean, "0", kAddition,
     "Make the proxy copy in the program's CUDA context. It saves GPU memory, but cudaFree or a "
     "copy of pageable memory can then block a kernel that waits for the network for ever."},
    {"DISABLE_MNNVL", kBoolean, "0", kAgreed,
     "Map no memory between hosts, even where multi-node NVLink joins their GPUs."},
    {"DISABLE_NVLS", kBoolean, "0", kAgreed,
     "Give no team a multicast address. Float sums then repeat bit for bit on NVSwitch too."},
    {"IGNORE_CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", kBoolean, "0", kUpstream,
     "Do not warn when the MPS shares of the PEs on one GPU add up to more than 100%, and let a "
     "collective launch fill a PE's whole share."},
    {"REMOTE_TRANSPORT",
     kPlugin.also("ibdevx=ibrc ibgda=ibrc gpunetio=ibrc efagda=libfabric staged= auto="), kUnset,
     kAgreed,
     "What reaches peers that are not mapped: ibrc, ucx, libfabric, tcp, another "
     "plugin's name or path, or none. Unset, the best that works on all PEs. With IBGDA on, none "
     "means ibrc, which carries what kernels do not send themselves."},
    {"SOCKET_IFNAME", kText, kUnset, kAddition,
     "The network interfaces that the tcp transport may use, as prefixes with commas between them; "
     "a leading = asks for exact names, and a leading ^ excludes them instead."},
    {"SOCKET_FAMILY", kFamily, kUnset, kAddition,
     "The address family of the tcp transport. Unset, either."},
    {"HCA_LIST", kText, kUnset, kUpstream,
     "The NICs that may be used, as NAME[:PORT],...; a leading ^ excludes them instead."},
    {"HCA_PE_MAPPING", kText, kUnset, kUpstream,
     "NICs for the PEs of a node in turn, as NAME:PORT:COUNT,..."},
    {"ENABLE_NIC_PE_MAPPING", kBoolean, "0", kUpstream,
     "Give NICs to PEs in turn, rather than the one nearest each GPU."},
    {"IB_GID_INDEX", integer(-1, 255).also("auto="), "-1", kUpstream,
     "The port's GID; -1 chooses one."},
    {"IB_SL", integer(0, 15), "0", kUpstream, "The InfiniBand service level."},
    {"IB_TRAFFIC_CLASS", integer(0, 255), "0", kUpstream, "The RoCE traffic class."},
    {"IB_PKEY_INDEX", integer(0, 65535), "0", kUpstream, "The index of the port's partition key."},
    {"IB_TIMEOUT", capacity(0, 31), kUnset, kUpstream,
     "A packet is sent again after 4.096 microseconds times 2 to this power; 0 means never. Unset, "
     "it follows NVSHMEM_LINK_TIMEOUT. If set, it decides how soon a cut link is noticed."},
    {"IB_RETRY_CNT", capacity(0, 7), "6", kUpstream, "How often a packet is sent again."},
    {"IB_FORCE_GRH", kBoolean, "0", kUpstream,
     "Give packets a global routing header even within one InfiniBand subnet."},
    {"QP_DEPTH", capacity(1, 1 << 20), "1024", kUpstream,
     "The length of a send queue. IBGDA rounds it up to a power of two, from 2 to 8192."},
    {"IB_ENABLE_IBGDA", kBoolean, "0", kAgreed,
     "Kernels drive an mlx5 NIC themselves. Where that does not work, all PEs use the proxy. "
     "Unset, it is on if NVSHMEM_REMOTE_TRANSPORT is ibgda or NVSHMEM_GPUNETIO_ENABLE_GDAKI is "
     "on."},
    {"GPUNETIO_ENABLE_GDAKI", kBoolean, "0", kUpstream, "Asks for IBGDA by another name."},
    {"IBGDA_NUM_RC_PER_PE", capacity(1, 256), "2", kAgreed,
     "How many queue pairs a PE's kernels have to each peer. A block uses one of them."},
    {"IBGDA_NIC_HANDLER",
     choice("auto gpu cpu").also("cpu_host_memory=cpu cpu_cuda_memory=cpu cpu_gdrcopy=cpu"), "auto",
     kUpstream, "Who rings the NIC's doorbell. With auto, the CPU does if the GPU cannot map it."},
    {"LIBFABRIC_PROVIDER", kPlugin, kUnset, kUpstream,
     "The libfabric provider, such as cxi, efa, verbs or tcp. Unset, the plugin chooses."},

    // Stalls and checks.
    {"STALL_SECONDS", kSeconds, "60", kAddition,
     "A call that has waited this long reports what it waits for, and goes on waiting."},
    {"TIMEOUT", kSeconds, "0", kAddition,
     "A call that has waited this long ends the job with that report; 0 means never."},
    {"LINK_TIMEOUT", whole_seconds(4, 86400), "30", kAddition,
     "A network link that has been cut is reported within this many seconds."},
    {"CHECK", kBoolean, "0", kAddition | kAgreed,
     "Add the costlier checks: the bounds of each allocation, and the addresses that kernels "
     "pass."},

    // Profiling.
    {"PROFILE", kText, kUnset, kAddition | kAgreed,
     "A folder in which to write the job's profile: trace.json and report.html."},
    {"PROFILE_EVENTS", integer(0, 1'000'000'000), "1000000", kAddition | kAgreed,
     "The most calls in a profile's trace. Each PE has an equal share, and drops those after it."},
    {"PROFILE_GPU", kBoolean, "1", kAddition | kAgreed,
     "A profile counts kernels' traffic and times stream calls on the GPU, which slows both."},
    {"NVTX", kText.also("true=all yes=all false=off no=off none=off"), "off", kUpstream,
     "The calls that get NVTX ranges, with commas between the groups: init, alloc, launch, coll, "
     "wait, wait_on_stream, test, memorder, quiet_on_stream, atomic_fetch, atomic_set, "
     "rma_blocking, rma_nonblocking, common, all or off."},

    // The log.
    {"DEBUG",
     choice("off version warn info abort trace")
         .also("0= false= no= none=off error=off warning=warn debug=trace all=trace *=info"),
     "warn", kUpstream,
     "How much is logged. Every level but off includes warnings; abort is the same as info."},
    {"DEBUG_SUBSYS", kText, kUnset, kUpstream,
     "The subsystems whose info and trace lines are logged, with commas between them, or all; a "
     "leading ^ excludes them instead."},
    {"DEBUG_FILE", kText, kUnset, kUpstream,
     "Append the log to this file rather than standard error. %h is the host, %p the process id."},
    {"VERSION", kBoolean, "0", kOverloaded,
     "Print the version at init. Any other value is ignored, since container images put a release "
     "number here."},
    {"INFO", kBoolean.also("*=1"), "0", kUpstream, "Print the settings at init."},

    ignored("IBGDA_DCI_MAP_BY", kOwnIbgda),
    ignored("IBGDA_FORCE_NIC_BUF_MEMTYPE", kOwnIbgda),
    ignored("IBGDA_NUM_DCI", kOwnIbgda),
    ignored("IBGDA_NUM_DCT", kOwnIbgda),
    ignored("IBGDA_NUM_FETCH_SLOTS_PER_DCI", kOwnIbgda),
    ignored("IBGDA_NUM_FETCH_SLOTS_PER_RC", kOwnIbgda),
    ignored("IBGDA_NUM_REQUESTS_IN_BATCH", kOwnIbgda),
    ignored("IBGDA_NUM_SHARED_DCI", kOwnIbgda),
    ignored("IBGDA_RC_MAP_BY", kOwnIbgda),
    ignored("GPUNETIO_*", kOwnIbgda),
    ignored("ENABLE_MULTI_PORT", kOneNic),
    ignored("IBGDA_ENABLE_MULTI_PORT", kOneNic),
    ignored("LIBFABRIC_MAX_NIC_PER_PE", kOneNic),
    ignored("NETDEVS_POLICY", kOneNic),
    ignored("BOOTSTRAP_MPI_PLUGIN", kOwnPlugins),
    ignored("BOOTSTRAP_PMI_PLUGIN", kOwnPlugins),
    ignored("BOOTSTRAP_PMI2_PLUGIN", kOwnPlugins),
    ignored("BOOTSTRAP_PMIX_PLUGIN", kOwnPlugins),
    ignored("BOOTSTRAP_SHMEM_PLUGIN", kOwnPlugins),
    ignored("BOOTSTRAP_UID_PLUGIN", kOwnPlugins),
    ignored("CPU_AFFINITY", "Isomem pins no thread; leave that to the launcher."),
    ignored("LIMIT_PTR_P2P_ACCESS", kOwnHandles),
    ignored("MNNVL_OVERRIDE_MC_CLIQUE_ID", kOwnHandles),
    ignored("CUMEM_HANDLE_TYPE", kOwnHandles),
    ignored("DISABLE_NCCL", kNotUsed),
    ignored("DISABLE_GDRCOPY", kNotUsed),
    ignored("BARRIER_DISSEM_KVAL", kOwnTuning),
    ignored("BARRIER_TG_DISSEM_KVAL", kOwnTuning),
    ignored("BCAST_ALGO", kOwnTuning),
    ignored("BCAST_LL_THRESHOLD", kOwnTuning),
    ignored("BCAST_TREE_KVAL", kOwnTuning),
    ignored("DISABLE_CE_COLLECTIVES", kOwnTuning),
    ignored("DISABLE_NVLS_SHARING", kOwnTuning),
    ignored("DISABLE_SELF_WRITE_CE_COLL", kOwnTuning),
    ignored("FCOLLECT_ALGO", kOwnTuning),
    ignored("FCOLLECT_LL128_THRESHOLD", kOwnTuning),
    ignored("FCOLLECT_LL_THRESHOLD", kOwnTuning),
    ignored("FCOLLECT_NTHREADS", kOwnTuning),
    ignored("FCOLLECT_NVLS_THRESHOLD", kOwnTuning),
    ignored("MAX_CTAS", kOwnTuning),
    ignored("REDMAXLOC_ALGO", kOwnTuning),
    ignored("REDUCESCATTER_ALGO", kOwnTuning),
    ignored("REDUCESCATTER_NTHREADS", kOwnTuning),
    ignored("REDUCESCATTER_NVLS_THRESHOLD", kOwnTuning),
    ignored("REDUCE_ALGO", kOwnTuning),
    ignored("REDUCE_NTHREADS", kOwnTuning),
    ignored("REDUCE_NVLS_THRESHOLD", kOwnTuning),
    ignored("REDUCE_RECEXCH_KVAL", kOwnTuning),
    ignored("REDUCE_SCRATCH_SIZE", kOwnTuning),
    ignored("ASSERT_ATOMICS_SYNC", kOwnDesign),
    ignored("BOOTSTRAP_SHMEM_MODE", kOwnDesign),
    ignored("BOOTSTRAP_TWO_STAGE", kOwnDesign),
    ignored("BYPASS_ACCESSIBILITY_CHECK", kOwnDesign),
    ignored("BYPASS_FLUSH", kOwnDesign),
    ignored("CUDA_LIMIT_STACK_SIZE", kOwnDesign),
    ignored("CUDA_PATH", kOwnDesign),
    ignored("DEBUG_ATTACH_DELAY", kOwnDesign),
    ignored("DISABLE_IB_NATIVE_ATOMICS", kOwnDesign),
    ignored("DISABLE_LOCAL_ONLY_PROXY", kOwnDesign),
    ignored("ENABLE_ALIGNED_MALLOC", kOwnDesign),
    ignored("ENABLE_ERROR_CHECKS", kOwnDesign),
    ignored("ENABLE_LOGICAL_ENDPOINT", kOwnDesign),
    ignored("ENABLE_RAIL_OPT", kOwnDesign),
    ignored("G_BUF_SIZE", kOwnDesign),
    ignored("G_COALESCING_BUF_SIZE", kOwnDesign),
    ignored("IB_ADDR_FAMILY", kOwnDesign),
    ignored("IB_ADDR_RANGE", kOwnDesign),
    ignored("IB_ATOMIC_POLICY", kOwnDesign),
    ignored("IB_DISABLE_DMABUF", kOwnDesign),
    ignored("IB_ENABLE_RELAXED_ORDERING", kOwnDesign),
    ignored("IB_ROCE_VERSION_NUM", kOwnDesign),
    ignored("IB_ROUTABLE_FLID_GID_INDEX", kOwnDesign),
    ignored("INFO_HIDDEN", kOwnDesign),
    ignored("LIBFABRIC_DISABLE_BATCH_RMA", kOwnDesign),
    ignored("LIBFABRIC_ENABLE_DMABUF", kOwnDesign),
    ignored("LIBFABRIC_PROXY_REQUEST_BATCH_MAX", kOwnDesign),
    ignored("LIBFABRIC_SIGNAL_WAIT_SPIN_COUNT", kOwnDesign),
    ignored("MAX_P2P_GPUS", kOwnDesign),
    ignored("MAX_PEER_STREAMS", kOwnDesign),
    ignored("MPI_LIB_NAME", kOwnDesign),
    ignored("PROXY_REQUEST_BATCH_MAX", kOwnDesign),
    ignored("REGION_MAX_SLOTS", kOwnDesign),
    ignored("SHMEM_LIB_NAME", kOwnDesign),
    ignored("SRQ_DEPTH", kOwnDesign),
    ignored("STAGED_*", kOwnDesign),
    ignored("TMA_MAX_BLOCKS", kOwnDesign),
    ignored("TMA_POLICY", kOwnDesign),
    ignored("TRANSPORT_BATCH_MAX_OPS", kOwnDesign),
};

}  // namespace settings_rows

std::span<const Setting> settings_table() { return settings_rows::kRows; }

}  // namespace isomem::runtime
