#include "schedule/schedules.hpp"

#include <algorithm>
#include <cstring>

#include "schedule/algorithms.hpp"

namespace isomem::team {
namespace {

// A GPU's lanes send to many domains at once. The CPU's thread sends one message after another, and
// its first one to a peer opens a connection.
constexpr int32_t kGpuRadix = 16;
constexpr int32_t kCpuRadix = 4;

// How a large call is cut up.
struct Pipeline {
  uint32_t max_channels;
  uint32_t channel_bytes;    // A call has a channel for every so many bytes of its larger buffer.
  uint32_t max_chunk_bytes;  // What one block moves between two messages.
  uint32_t message_bytes;    // A call gives up channels, down to four, for messages of this size.

  bool operator==(const Pipeline&) const = default;
};
// A block copies 128 KiB in about 3 us, which is what its flags and fences take. Small chunks fill
// the pipeline soon, and it takes many of them to cover the latency of all its stages.
constexpr Pipeline kNicPipeline{ISOMEM_MAX_CHANNELS, 128 << 10, 256 << 10, 8 << 10};
// A buffer in host memory means sockets or staging, where each message costs a system call and a
// few blocks are enough to outrun the network.
constexpr Pipeline kHostMemoryPipeline{8, 256 << 10, 1 << 20, 128 << 10};
constexpr Pipeline kCpuPipeline{1, 1 << 30, 1 << 30, 1 << 30};
constexpr uint32_t kMinChannels = 4;
// About how many blocks it takes to saturate a GPU's NVLink, with a margin for their latency.
constexpr uint32_t kBlocksPerLink = 14;

// Three blocks copy each chunk of a large broadcast in turn, so a smaller chunk gets through
// sooner. The NICs of more than 8 members are faster than the root's NVLink, and can afford short
// messages.
Pipeline for_broadcast(Pipeline pipeline, const Shape& shape) {
  if (pipeline != kNicPipeline) return pipeline;
  constexpr uint32_t kNicsPerLink = 8;
  pipeline.max_chunk_bytes /= 2;
  pipeline.message_bytes =
      pipeline.message_bytes * kNicsPerLink / std::max<uint32_t>(shape.rails(), kNicsPerLink);
  return pipeline;
}

// LL doubles a message, and saves the flag behind it.
constexpr uint32_t kMaxPackedMessageBytes = 4 << 10;
constexpr uint32_t kPackedAreaBytes = 64 << 10;
// About what a NIC sends in the time of one more hop. The one-hop algorithms may send that much
// more than they must.
constexpr uint64_t kBytesPerHop = 128 << 10;

constexpr uint32_t kLineBytes = 128;
constexpr uint32_t kCountersBytes = sizeof(isomem_team_counters) + sizeof(isomem_schedule_counters);

uint32_t whole_lines(uint64_t bytes) { return bytes / kLineBytes * kLineBytes; }

class ScheduleTable {
 public:
  ScheduleTable(const ScheduledTeam& team, const Shape& shape)
      : shape_(shape),
        pipeline_(team.processor == Processor::kCpu ? kCpuPipeline
                  : team.buffer_is_in_host_memory   ? kHostMemoryPipeline
                                                    : kNicPipeline) {
    // No algorithm has more than four stages in a domain, or three messages for each rail's stop.
    const auto flag_bytes = [&](uint64_t flags, uint64_t budget) {
      const uint64_t each = flags * sizeof(uint64_t);
      return whole_lines(std::max(each, std::min(pipeline_.max_channels * each, budget)) +
                         kLineBytes - 1);
    };
    header_.network_buffer = team.network_buffer;
    header_.local_flag_bytes = flag_bytes(4 * shape.rails(), team.scratch_bytes / 4);
    header_.local_area_bytes = team.scratch_bytes - kCountersBytes - 2 * header_.local_flag_bytes;
    header_.network_flag_bytes =
        flag_bytes(3 * shape.domains() * shape.max_rails_served(), team.network_buffer_bytes / 64);
    header_.line_bytes = team.processor == Processor::kGpu ? 2 * kPackedAreaBytes : 0;
    header_.data_bytes = whole_lines(team.network_buffer_bytes / 2 - header_.network_flag_bytes -
                                     header_.line_bytes);
  }

  isomem_schedules& header() { return header_; }

  template <class Entry>
  uint32_t append(const std::vector<Entry>& entries) {
    const size_t offset = (bytes_.size() + sizeof(uint64_t) - 1) & -sizeof(uint64_t);
    const auto* first = reinterpret_cast<const char*>(entries.data());
    bytes_.resize(offset);
    bytes_.insert(bytes_.end(), first, first + entries.size() * sizeof(Entry));
    return static_cast<uint32_t>(offset);
  }

  isomem_schedule add(const Schedule& schedule) { return add(schedule, pipeline_); }
  isomem_schedule add_broadcast(const Schedule& schedule) {
    return add(schedule, for_broadcast(pipeline_, shape_));
  }

  // A plan with one algorithm for all sizes.
  isomem_plan plan(const Schedule& schedule) {
    const isomem_schedule only = add(schedule);
    return {0, only, only};
  }

  std::vector<char> finish() {
    std::memcpy(bytes_.data(), &header_, sizeof header_);
    return std::move(bytes_);
  }

 private:
  isomem_schedule add(const Schedule& schedule, const Pipeline& pipeline) {
    const uint32_t items_offset = append(std::vector<isomem_step_item>());
    std::vector<isomem_step> steps;
    for (const Step& step : schedule.steps) {
      steps.push_back(step.header);
      steps.back().items_offset = append(step.items);
      steps.back().item_count = step.items.size();
    }
    const uint32_t slices = std::max(schedule.network_slices, 1);
    const uint32_t blocks = schedule.parts != 0 ? 1 : shape_.size();
    const uint32_t chunk_slices = schedule.copied_slices != 0 ? schedule.copied_slices
                                  : schedule.parts != 0       ? schedule.parts
                                                              : shape_.size();
    const auto first_copy = std::ranges::find_if(
        steps, [](const isomem_step& step) { return step.kind >= ISOMEM_STEP_PUT; });
    const uint32_t message = schedule.message_slices;
    return {.steps_offset = append(steps),
            .step_count = static_cast<uint32_t>(steps.size()),
            .parts = static_cast<uint32_t>(schedule.parts),
            .network_slices = slices,
            .local_flags = static_cast<uint32_t>(schedule.local_flags),
            .network_flags = static_cast<uint32_t>(schedule.network_flags),
            .max_channels = max_channels(schedule, pipeline, header_.data_bytes / slices),
            .channel_bytes = std::max(pipeline.channel_bytes / blocks, kLineBytes),
            .max_slice_bytes =
                std::max(pipeline.max_chunk_bytes / chunk_slices, pipeline.message_bytes / message),
            .packed_slice_bytes =
                std::min({schedule.suits_lines ? kMaxPackedMessageBytes / message : 0,
                          header_.line_bytes / 2 / slices, header_.local_area_bytes / slices}),
            .first_copy = static_cast<uint32_t>(first_copy - steps.begin()),
            .first_copy_blocks = std::max<uint32_t>(kBlocksPerLink / schedule.link_sharers, 2),
            .items_offset = items_offset};
  }

  uint32_t max_channels(const Schedule& schedule, const Pipeline& pipeline,
                        uint64_t slice_room) const {
    const auto fitting = [](uint32_t flag_bytes, int32_t flags) -> uint64_t {
      return flag_bytes / sizeof(uint64_t) / std::max(flags, 1);
    };
    const uint64_t efficient = slice_room * schedule.message_slices / pipeline.message_bytes;
    return std::min({std::max<uint64_t>(efficient, kMinChannels), uint64_t{pipeline.max_channels},
                     fitting(header_.local_flag_bytes, schedule.local_flags),
                     fitting(header_.network_flag_bytes, schedule.network_flags)});
  }

  const Shape& shape_;
  Pipeline pipeline_;
  isomem_schedules header_{sizeof header_};
  std::vector<char> bytes_ = std::vector<char>(sizeof header_);
};

}  // namespace

std::vector<char> build_schedules(const ScheduledTeam& team) {
  const Shape shape({team.domains.begin(), team.domains.end()}, team.rank,
                    team.processor == Processor::kGpu ? kGpuRadix : kCpuRadix);
  ScheduleTable table(team, shape);
  isomem_schedules& header = table.header();
  for (const auto offset : {&isomem_member::heap_offset, &isomem_member::scratch_offset}) {
    std::vector<int64_t> offsets(shape.local_size());
    for (int32_t distance = 0; distance < shape.local_size(); ++distance) {
      offsets[distance] = team.members[shape.neighbour(distance)].*offset;
    }
    table.append(offsets);
  }
  header.domain_size = shape.local_size();
  header.domain_is_shared_team = shape.local_size() == team.shared_team_size ? 1 : 0;
  header.positions_offset = table.append(shape.positions());
  header.sync = table.add(barrier(shape));
  header.chain_reduce = table.add(chain_allreduce(shape));

  // With two domains the one-hop algorithms send no more over the network than the others. A root
  // that pushes to its whole domain must also keep within the same excess.
  const uint64_t surplus = std::max(shape.domains() - 2, 0);
  const uint64_t one_hop_bytes = surplus == 0 ? UINT64_MAX : kBytesPerHop * shape.rails() / surplus;
  const uint64_t push_bytes = 8 * kBytesPerHop / std::max(shape.rails() - 2, 1);
  isomem_plan* const plans = header.plans;
  plans[ISOMEM_PLAN_BROADCAST] = {std::min(one_hop_bytes, push_bytes),
                                  table.add(tree_broadcast(shape)),
                                  table.add_broadcast(scattered_broadcast(shape))};
  plans[ISOMEM_PLAN_REDUCE] = {
      surplus == 0 && shape.rails() > 2 ? push_bytes : one_hop_bytes,
      table.add(one_shot_allreduce(shape, FinalStore::kFused)),
      table.add(surplus == 0 ? one_shot_allreduce(shape, FinalStore::kSeparate)
                             : two_shot_allreduce(shape))};
  plans[ISOMEM_PLAN_REDUCESCATTER] = table.plan(reducescatter(shape));
  plans[ISOMEM_PLAN_FCOLLECT] = table.plan(fcollect(shape));
  plans[ISOMEM_PLAN_ALLTOALL] = table.plan(alltoall(shape));
  plans[ISOMEM_PLAN_GATHER] = table.plan(gather(shape));
  plans[ISOMEM_PLAN_SCATTER] = table.plan(scatter(shape));

  return table.finish();
}

uint64_t zeroed_scratch_bytes(const isomem_schedules& schedules) {
  return kCountersBytes + 2 * schedules.local_flag_bytes;
}

uint64_t zeroed_buffer_bytes(const isomem_schedules& schedules) {
  return 2 * (uint64_t{schedules.network_flag_bytes} + schedules.line_bytes);
}

}  // namespace isomem::team
