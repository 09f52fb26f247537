#include "engine/requester.hpp"

namespace isomem::proxy {

Requester::Requester(Resources& resources, Outbox& outbox, Questions& questions, int32_t pe,
                     uint32_t queue)
    : resources_(resources),
      outbox_(outbox),
      questions_(questions),
      pe_(pe),
      queue_(queue),
      has_rma_(resources.link.has(ISOMEM_TRANSPORT_RMA) && pe != resources.my_pe),
      offloaded_(resources.link.has(ISOMEM_TRANSPORT_OFFLOAD)),
      ordered_puts_(resources.link.has(ISOMEM_TRANSPORT_ORDERED) ? unsigned{kPuts} : 0) {}

bool Requester::try_now(Task& task) {
  try {
    return issue(task);
  } catch (const Error&) {
    enqueue(task);  // So that its waiter fails with the peer.
    throw;
  }
}

void Requester::enqueue(const Task& task) {
  tasks_.push_back(task);
  ++resources_.queued_tasks;
  resources_.backlog += kBacklogOfPiece;
}

// `other` gets a FENCE that completes its updates, and this queue one that waits for that to pass.
// Each waits only for tasks that are older than itself, so queues never wait in a circle.
void Requester::follow(Requester& other) {
  Task completing{{.kind = ISOMEM_REQUEST_FENCE}};
  Task waiting{{.kind = ISOMEM_REQUEST_FENCE,
                .operand = address_of(&other),
                .extent = ++other.fences_added_}};
  other.add(completing);
  add(waiting);
}

bool Requester::pass_fence(const Task& task) {
  if (const auto* other = reinterpret_cast<const Requester*>(task.request.operand)) {
    return other->fences_passed_ >= task.request.extent;
  }
  if (!settle(used_lanes_ & kUpdateLanes)) return false;
  ++fences_passed_;
  return true;
}

bool Requester::advance() {
  const size_t before = tasks_.size();
  while (!tasks_.empty() && issue(tasks_.front())) {
    tasks_.pop_front();
    --resources_.queued_tasks;
  }
  return tasks_.size() != before;
}

bool Requester::issue(Task& task) {
  const bool ordered = (task.request.flags & ISOMEM_REQUEST_ORDERED) != 0;
  if (!head_has_begun_ && (ordered || task.follows_fence)) {
    (task.follows_fence ? fenced_lanes_ : ordered_lanes_) |= used_lanes_ & kUpdateLanes;
    outbox_.stop_merging();
  }

  bool done = false;
  switch (task.request.kind) {
    case ISOMEM_REQUEST_ATOMIC: done = atomic(task); break;
    case ISOMEM_REQUEST_FENCE: done = pass_fence(task); break;
    case ISOMEM_REQUEST_QUIET: done = settle(used_lanes_); break;
    case ISOMEM_REQUEST_FLUSH: done = direct_puts_ == 0; break;
    default: done = transfer(task);
  }
  head_has_begun_ = !done;
  if (done) {
    ordered_lanes_ = 0;
    resources_.release(task.waiter);
  }
  return done;
}

// Sets about completing all that is in `lanes`, and says whether that has been done.
bool Requester::settle(unsigned lanes) {
  bool settled = true;
  if ((lanes & kPuts) != 0) {
    if (has_unflushed_puts_ && outbox_.can_post()) {
      outbox_.post({.kind = ISOMEM_OPERATION_FLUSH}, {.requester = this});
      has_unflushed_puts_ = false;
      ++flushes_;
    }
    settled &= !has_unflushed_puts_ && flushes_ == 0 && direct_puts_ == 0;
  }
  if ((lanes & kMessages) != 0) {
    if (has_unconfirmed_records_) ask({.kind = RecordKind::kSync}, 0, {});
    settled &= !has_unconfirmed_records_ && unanswered_ == 0;
  }
  if ((lanes & kGets) != 0) settled &= gets_ == 0;
  if ((lanes & kNicAtomics) != 0) settled &= nic_atomics_ == 0;
  if (settled) {
    used_lanes_ &= ~lanes;
    fenced_lanes_ &= ~lanes;
    ordered_lanes_ &= ~lanes;
  }
  return settled;
}

char* Requester::ask(const Record& record, uint64_t payload_bytes, const Question& question) {
  if (questions_.size() >= kMaxQuestions) return nullptr;
  char* room = outbox_.add_record(record, payload_bytes);
  if (room == nullptr) return nullptr;
  questions_.emplace_back(question).asker = this;
  ++unanswered_;
  bytes_under_way_ += question.bytes;
  Resources::hold(question.waiter);
  has_unconfirmed_records_ = false;
  return room;
}

void Requester::take_answer(const char* payload) {
  const Question& question = questions_.front();
  if (question.bytes != 0) resources_.memory.write(question.to, payload, question.bytes);
  resources_.release(question.waiter);
  bytes_under_way_ -= question.bytes;
  questions_.pop_front();
  if (--unanswered_ == 0 && !has_unconfirmed_records_) settle(kMessages);
}

void Requester::complete(const Pending& pending, uint64_t value) {
  resources_.release(pending.waiter);
  switch (pending.kind) {
    case ISOMEM_OPERATION_FLUSH: --flushes_; break;
    case ISOMEM_OPERATION_PUT:
      --direct_puts_;
      bytes_under_way_ -= pending.bytes;
      break;
    case ISOMEM_OPERATION_GET:
      if (pending.staged != nullptr) {
        resources_.memory.write(pending.to, pending.staged, pending.bytes);
      }
      bytes_under_way_ -= pending.bytes;
      if (--gets_ == 0) settle(kGets);
      break;
    default:
      last_fetched_ = value;
      if (pending.waiter != nullptr) {
        pending.waiter->value = value >> pending.shift & mask_of_width(pending.bytes);
      }
      if (--nic_atomics_ == 0) settle(kNicAtomics);
  }
}

void Requester::abandon(const Error& failure) {
  for (const Task& task : tasks_) resources_.release(task.waiter, &failure);
  resources_.queued_tasks -= tasks_.size();
  tasks_.clear();
  used_lanes_ = 0;
}

}  // namespace isomem::proxy
