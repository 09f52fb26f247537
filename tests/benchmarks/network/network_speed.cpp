// Times puts over the network in turns with their floor: the same traffic without Isomem.
//
//   NVSHMEM_DISABLE_P2P=1 NVSHMEM_REMOTE_TRANSPORT=tcp shmem-run -n 2 network-speed socket
//   NVSHMEM_DISABLE_P2P=1 NVSHMEM_REMOTE_TRANSPORT=ucx shmem-run -n 2 network-speed ucx_perftest
#include <nvshmem.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <vector>

#include "floors.hpp"

namespace isomem::speed {
namespace {

constexpr size_t kLargeBytes = 16 << 20;
constexpr size_t kLargeWords = kLargeBytes / sizeof(uint64_t);
constexpr int kRoundTrips = 1000;
constexpr int kLargePuts = 4;
constexpr int kSmallPuts = 1 << 20;
constexpr int kSmallSends = 5000;

// Both PEs make each call. Every trial sends new values, and PE 1 checks what it gets.
class Puts {
 public:
  char* buffer() const { return reinterpret_cast<char*>(words_); }

  double round_trip() {
    return seconds_each(kRoundTrips, [&] {
      for (int hop = 0; hop < 2 * kRoundTrips; ++hop) {
        ++stamp_;
        if (hop % 2 == me_) {
          nvshmem_uint64_p(flag_, stamp_, 1 - me_);
        } else {
          nvshmem_uint64_wait_until(flag_, NVSHMEM_CMP_EQ, stamp_);
        }
      }
    });
  }

  double large() {
    ++stamp_;
    for (size_t at = 0; at < kLargeWords && me_ == 0; ++at) words_[at] = stamp_ + at;
    return one_way(kLargePuts, 1, [&](int) { nvshmem_putmem_nbi(words_, words_, kLargeBytes, 1); });
  }

  // Every other word, so that none can be merged.
  double small() {
    ++stamp_;
    return one_way(kSmallPuts, 2,
                   [&](int put) { nvshmem_uint64_p(words_ + 2 * put, stamp_ + 2 * put, 1); });
  }

 private:
  template <class Put>
  double one_way(int count, size_t stride, Put put) {
    const double seconds = seconds_each(count, [&] {
      for (int index = 0; index < count && me_ == 0; ++index) put(index);
      nvshmem_barrier_all();
    });
    for (size_t at = 0; at < kLargeWords && me_ == 1; at += stride) {
      if (words_[at] != stamp_ + at) throw std::runtime_error("a put delivered a wrong value");
    }
    return seconds;
  }

  int me_ = nvshmem_my_pe();
  uint64_t* flag_ = static_cast<uint64_t*>(nvshmem_calloc(1, sizeof(uint64_t)));
  uint64_t* words_ = static_cast<uint64_t*>(nvshmem_calloc(kLargeWords, sizeof(uint64_t)));
  uint64_t stamp_ = 0;
};

struct Row {
  const char* work;
  std::function<double()> ours;
  std::function<double()> floor;
  double max_ratio;           // The bar for our time over the floor's.
  double enough_seconds = 0;  // A time under this passes whatever its ratio.
};

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

bool meets_bars(const std::vector<Row>& rows, int trials) {
  const bool prints = nvshmem_my_pe() == 0;
  if (prints)
    std::printf("%-22s %12s %12s %7s %7s\n", "work", "Isomem us", "floor us", "ratio", "bar");
  bool all_met = true;
  for (const Row& row : rows) {
    std::vector<double> ours;
    std::vector<double> floor;
    std::vector<double> ratios;  // Each is of two adjacent trials, which saw the same load.
    for (int trial = 0; trial < trials; ++trial) {
      ours.push_back(row.ours());
      floor.push_back(row.floor());
      if (prints) ratios.push_back(ours.back() / floor.back());
    }
    if (!prints) continue;
    const double ratio = median(ratios);
    const bool met = ratio <= row.max_ratio || median(ours) <= row.enough_seconds;
    std::printf("%-22s %12.3f %12.3f %7.3f %7.3f%s\n", row.work, median(ours) * 1e6,
                median(floor) * 1e6, ratio, row.max_ratio, met ? "" : "  MISSED");
    all_met &= met;
  }
  return all_met;
}

bool compare_with(const std::string& floor) {
  if (nvshmem_n_pes() != 2 || (floor != "socket" && floor != "ucx_perftest")) {
    throw std::runtime_error("usage: shmem-run -n 2 network-speed socket|ucx_perftest");
  }
  Puts puts;
  if (nvshmem_ptr(puts.buffer(), 1 - nvshmem_my_pe()) != nullptr) {
    throw std::runtime_error("the other PE is mapped; set NVSHMEM_DISABLE_P2P=1");
  }
  const auto round_trip = [&] { return puts.round_trip(); };
  const auto large = [&] { return puts.large(); };
  const auto small = [&] { return puts.small(); };
  if (floor == "ucx_perftest") {
    // These are UCX's fastest modes. Over TCP it emulates puts, so its active messages beat its
    // small puts, and large puts are slow unless only one piece is outstanding at a time.
    constexpr int kPieces = 64;
    const auto in_pieces = [] {
      return kPieces * ucx_perftest("ucp_put_bw -O 1", kLargeBytes / kPieces, kPieces * kLargePuts);
    };
    return meets_bars(
        {{"put round trip", round_trip,
          [] { return 2 * ucx_perftest("ucp_am_lat", 8, kRoundTrips); }, 1.2},
         {"16 MiB put", large, in_pieces, 1.2},
         {"8-byte put", small, [] { return ucx_perftest("ucp_am_bw", 8, kSmallSends); }, 1.2}},
        9);
  }
  const RawSocket raw;
  return meets_bars(
      {{"put round trip", round_trip, [&] { return raw.round_trip(kRoundTrips); }, 1.3},
       {"16 MiB put", large, [&] { return raw.stream(puts.buffer(), kLargeBytes, kLargePuts); },
        1 / 0.8},
       {"8-byte put", small, [&] { return raw.stream(puts.buffer(), 8, kSmallSends); }, 1 / 20.0,
        1 / 5e6}},
      31);
}

}  // namespace
}  // namespace isomem::speed

int main(int argc, char** argv) {
  nvshmem_init();
  bool met = false;
  try {
    met = isomem::speed::compare_with(argc == 2 ? argv[1] : "");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "network-speed: %s\n", error.what());
    nvshmem_global_exit(2);
  }
  nvshmem_finalize();
  return met ? 0 : 1;
}
