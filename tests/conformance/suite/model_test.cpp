// A seeded random mix of operations. Every PE draws the whole job's operations and applies them one
// at a time to a model of all PEs' memory, but issues only its own.
//
// There are no races, because in each epoch only one PE uses each slot, and the shared counters get
// only additions. An epoch ends with a barrier, and sometimes a collective.
#include <fmt/core.h>

#include <algorithm>

#include "suite/common.hpp"

namespace conformance {
namespace {

constexpr size_t kSlots = 4;
constexpr size_t kSlotWords = 24;
constexpr size_t kCounters = 4;
constexpr size_t kWord = sizeof(uint64_t);

class RandomMix {
 public:
  explicit RandomMix(uint64_t seed) : seed_(seed) {
    batch_.begin(api(Form::kHost, "putmem"), fmt::format("among a random mix with seed {}", seed));
    for (int pe = 0; pe < pe_count(); ++pe) {
      memory_.push_back(noise(mix(seed, pe), (kSlots * kSlotWords + kCounters) * kWord));
    }
    base_ = batch_.holding(Space::kSymmetric, memory_[my_pe()]);
  }

  void run(int epochs) {
    for (int epoch = 0; epoch < epochs; ++epoch) {
      form_ = forms()[below(forms().size())];
      for (size_t slot = 0; slot < kSlots * pe_count(); ++slot) {
        origin_pe_ = static_cast<int>(below(pe_count()));
        for (size_t left = below(4); left > 0; --left) act(slot / kSlots, slot % kSlots);
      }
      batch_.call(api(form_, "barrier_all"), {});
      if (below(2) == 0) collect();
      batch_.expect_now(form_, base_, memory_[my_pe()]);
      batch_.call(api(form_, "sync_all"), {});
    }
    batch_.run();
  }

 private:
  uint64_t draw() { return mix(seed_, ++draws_, 1); }
  size_t below(size_t limit) { return draw() % limit; }
  bool is_origin() const { return origin_pe_ == my_pe(); }

  void issue(const std::string& stem, const Plan& plan, uint64_t result = 0) {
    if (is_origin()) batch_.call(api(form_, stem), plan, result);
  }
  uint64_t word(int pe, size_t at) const { return unpack(memory_[pe], at / kWord); }
  void store(int pe, size_t at, const Bytes& bytes) {
    std::copy(bytes.begin(), bytes.end(), memory_[pe].begin() + at);
  }
  Bytes load(int pe, size_t at, size_t bytes) const {
    return {memory_[pe].begin() + at, memory_[pe].begin() + at + bytes};
  }
  size_t add_to_counter(int pe, uint64_t value) {
    const size_t at = (kSlots * kSlotWords + below(kCounters)) * kWord;
    store(pe, at, pack({word(pe, at) + value}));
    return at;
  }

  void act(int pe, size_t slot) {
    const size_t skipped = below(kSlotWords * kWord);
    const size_t at = slot * kSlotWords * kWord + skipped;
    const size_t bytes = below(kSlotWords * kWord - skipped + 1);
    switch (below(form_ == Form::kStream ? 4 : 5)) {
      case 0: put(pe, at, bytes); break;
      case 1: get(pe, at, bytes); break;
      case 2: access_word(pe, at - at % kWord); break;
      case 3: put_strided(pe, slot * kSlotWords * kWord); break;
      default: update_word(pe, at - at % kWord);
    }
    issue("quiet", {});  // The slot's next operation may be of any kind.
  }

  void put(int pe, size_t at, size_t bytes) {
    constexpr const char* kStems[] = {"putmem", "putmem_nbi", "putmem_signal", "putmem_signal_nbi"};
    const size_t kind = below(4);
    const Bytes data = noise(draw(), bytes);
    Plan plan{
        .dest = base_ + at, .count = bytes, .value = draw(), .op = NVSHMEM_SIGNAL_ADD, .pe = pe};
    if (kind >= 2) plan.signal = base_ + add_to_counter(pe, plan.value);
    const size_t shift = below(16);
    if (is_origin()) plan.source = batch_.holding(Space::kPrivate, data, shift);
    issue(kStems[kind], plan);
    store(pe, at, data);
  }

  void get(int pe, size_t at, size_t bytes) {
    const char* stem = below(2) == 0 ? "getmem" : "getmem_nbi";
    const size_t shift = below(16);
    if (!is_origin()) return;
    const Buffer dest = batch_.buffer(Space::kPrivate, bytes, shift);
    issue(stem, {.dest = dest, .source = base_ + at, .count = bytes, .pe = pe});
    batch_.expect(dest, load(pe, at, bytes));
  }

  void put_strided(int pe, size_t at) {
    const size_t stride = 1 + below(4);
    const size_t count = 1 + below(kSlotWords * 2 / stride);
    const Bytes data = noise(draw(), count * sizeof(int));
    if (is_origin()) {
      issue("int_iput", {.dest = base_ + at,
                         .source = batch_.holding(Space::kPrivate, data),
                         .dest_stride = static_cast<ptrdiff_t>(stride),
                         .count = count,
                         .pe = pe});
    }
    store(pe, at, with_stride(data, sizeof(int), stride, load(pe, at, kSlotWords * kWord)));
  }

  void access_word(int pe, size_t at) {
    issue("uint64_g", {.source = base_ + at, .pe = pe}, word(pe, at));
    const uint64_t value = draw();
    issue("uint64_p", {.dest = base_ + at, .value = value, .pe = pe});
    store(pe, at, pack({value}));
  }

  void update_word(int pe, size_t at) {
    constexpr const char* kNames[] = {"fetch",     "set", "swap",     "compare_swap", "inc",
                                      "fetch_add", "and", "fetch_or", "fetch_xor"};
    const std::string stem = std::string("uint64_atomic_") + kNames[below(std::size(kNames))];
    const Function& f = api(form_, stem);
    const uint64_t found = word(pe, at);
    const Plan plan{.dest = base_ + at, .compare = found + below(2), .value = draw(), .pe = pe};
    issue(stem, plan, f.op == Op::kFetchAtomic ? found : 0);
    const bool swaps = f.variant == Variant::kCompareSwap && plan.compare == found;
    store(pe, at, pack({swaps ? plan.value : combine(f.variant, f.type, found, plan.value)}));
    issue("uint64_atomic_add",
          {.dest = base_ + add_to_counter(pe, plan.value), .value = plan.value, .pe = pe});
  }

  // An allreduce or a broadcast from one slot to the same slot or another.
  void collect() {
    const size_t from = below(kSlots) * kSlotWords * kWord;
    const size_t to = below(kSlots) * kSlotWords * kWord;
    const size_t words = 1 + below(kSlotWords);
    const int root = static_cast<int>(below(pe_count()));
    const bool sums = below(2) == 0;
    std::vector<uint64_t> result(words);
    for (int pe = 0; pe < pe_count(); ++pe) {
      for (size_t i = 0; i < words && (sums || pe == root); ++i)
        result[i] += word(pe, from + i * kWord);
    }
    batch_.call(api(form_, sums ? "uint64_sum_reduce" : "uint64_broadcast"),
                {.dest = base_ + to, .source = base_ + from, .count = words, .pe = root});
    for (int pe = 0; pe < pe_count(); ++pe) store(pe, to, pack(result));
  }

  uint64_t seed_;
  uint64_t draws_ = 0;
  Batch batch_;
  std::vector<Bytes> memory_;
  Buffer base_;
  Form form_ = Form::kHost;
  int origin_pe_ = 0;
};

TEST(Model, ARandomMixAgreesWithASequentialModel) {
  for (uint64_t seed = 1; seed <= 3; ++seed) RandomMix(seed).run(25);
}

TEST(FullModel, ManyRandomMixesAgreeWithASequentialModel) {
  for (uint64_t seed = 100; seed < 200; ++seed) RandomMix(seed).run(40);
}

}  // namespace
}  // namespace conformance
