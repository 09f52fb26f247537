#include "switchboard.hpp"

#include <isomem/plugin/bootstrap/door.hpp>

namespace isomem::run {

Switchboard::Switchboard(int pes, bootstrap::Hub::Observer observer)
    : callers_(pes),
      doors_(checked(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1")),
      observer_(std::move(observer)) {}

Descriptor Switchboard::make_door(int pe) {
  auto [ours, theirs] = bootstrap::socket_pair();
  epoll_event event{.events = EPOLLIN, .data = {.u32 = static_cast<uint32_t>(pe)}};
  checked(::epoll_ctl(doors_.get(), EPOLL_CTL_ADD, ours.get(), &event), "epoll_ctl");
  callers_[pe].door = std::move(ours);
  return std::move(theirs);
}

std::vector<pollfd> Switchboard::descriptors() const {
  std::vector<pollfd> all{{doors_.get(), POLLIN, 0}};
  for (const auto& [round, hub] : hubs_) all.push_back({hub.descriptor(), POLLIN, 0});
  return all;
}

void Switchboard::serve() {
  std::array<epoll_event, 64> events;
  const int ready = ::epoll_wait(doors_.get(), events.data(), events.size(), 0);
  for (int index = 0; index < ready; ++index) answer_door(static_cast<int>(events[index].data.u32));
  for (auto& [round, hub] : hubs_) hub.serve();
  std::erase_if(hubs_, [](const auto& entry) { return entry.second.is_over(); });
}

void Switchboard::bury(int pe) {
  callers_[pe].buried = true;
  callers_[pe].door = Descriptor();
  for (auto& [round, hub] : hubs_) hub.bury(pe);
}

void Switchboard::answer_door(int pe) {
  Caller& caller = callers_[pe];
  Descriptor connection = bootstrap::Knock::answer(caller.door);
  if (connection) hub_for(caller.opens++).admit(pe, std::move(connection));
}

bootstrap::Hub& Switchboard::hub_for(uint64_t round) {
  const auto count = static_cast<int>(callers_.size());
  const auto [entry, is_new] = hubs_.try_emplace(round, count, observer_);
  for (int pe = 0; is_new && pe < count; ++pe) {
    if (callers_[pe].buried) entry->second.bury(pe);
  }
  return entry->second;
}

}  // namespace isomem::run
