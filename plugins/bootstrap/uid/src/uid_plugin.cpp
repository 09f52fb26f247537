// The bootstrap of PEs that share a unique id, and need no launcher.
#include "call.hpp"
#include "reception.hpp"

#include <isomem/plugin/bootstrap/spoke.hpp>

#include <fcntl.h>

namespace isomem::bootstrap {
namespace {

constexpr const char* kSecretFileSetting = "NVSHMEM_BOOTSTRAP_UID_SECRET_FILE";

Secret secret_from_file(const isomem_services& services, const std::string& path) {
  const std::string subject = kSecretFileSetting + ("=" + path);
  const Descriptor file(checked(::open(path.c_str(), O_RDONLY | O_CLOEXEC), subject));
  std::array<char, 4096> text;
  const size_t bytes = checked(::read(file.get(), text.data(), text.size()), subject);
  if (bytes < 16) {
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                         subject + " must hold at least 16 random bytes");
  }
  Secret secret{};
  services.sign(services.context, text.data(), bytes, &kProtocol, sizeof kProtocol, secret.data());
  return secret;
}

UniqueId make_id(const isomem_services& services) {
  UniqueId id{kProtocol, {.serial = random_value<uint64_t>()}, random_value<Secret>()};
  if (const std::optional<Venue> fixed = fixed_venue(services)) {
    id.venue = *fixed;
    id.venue.serial = random_value<uint64_t>();
    const std::string path = support::text_setting(services, kSecretFileSetting);
    if (!path.empty()) {  // Every process then makes the same id.
      id.venue.serial = fixed->address.port;
      id.secret = secret_from_file(services, path);
    }
    return id;
  }
  id.venue.address = choose_address(services);
  id.venue = Reception::of_this_process().host(id, services.sign);
  return id;
}

isomem_status make_unique_id(const isomem_services* services, uint8_t* bytes, isomem_error* error) {
  return support::to_status(error, [&] {
    const UniqueId id = make_id(*services);
    std::memset(bytes, 0, ISOMEM_UNIQUE_ID_BYTES);
    std::memcpy(bytes, &id, sizeof id);
  });
}

std::unique_ptr<isomem_bootstrap> join(const isomem_services& services, UniqueId id, int32_t rank,
                                       int32_t count) {
  if (rank < 0 || rank >= count || count > kMaxPes) {
    throw support::Error(
        ISOMEM_ERROR_INVALID_VALUE,
        "rank " + std::to_string(rank) + " of " + std::to_string(count) +
            " PEs: a rank is from 0 to below the number of PEs, which is at most " +
            std::to_string(kMaxPes));
  }
  Patience patience(services);
  patience.begin(kOpening);
  if (id.venue.is_fixed != 0 && rank == 0) Reception::of_this_process().host(id, services.sign);

  const Hello hello{id.venue.serial, rank, count, Reception::is_hosting(id.venue) ? 1U : 0U};
  Descriptor socket = call_host(id, hello, services.sign, patience);
  Address my_address = local_address(socket.get());
  auto spoke =
      std::make_unique<Spoke>(std::move(socket), rank, count, describe_host(id.venue), patience);
  if (hello.is_host != 0) spoke->set_host(rank);

  std::vector<uint64_t> is_host(count);
  spoke->meet(&hello.is_host, is_host.data(), sizeof hello.is_host);
  if (const auto host = std::ranges::find(is_host, 1U); host != is_host.end()) {
    spoke->set_host(static_cast<int32_t>(host - is_host.begin()));
    return spoke;
  }

  // The id's maker is no PE and may end at any time, so the job moves to a hub in PE 0.
  my_address.port = 0;
  id.venue = {.address = my_address, .serial = random_value<uint64_t>()};
  if (rank == 0) id.venue = Reception::of_this_process().host(id, services.sign);
  std::vector<Venue> venues(count);
  spoke->meet(&id.venue, venues.data(), sizeof id.venue);
  spoke.reset();
  id.venue = venues[0];
  return join(services, id, rank, count);
}

std::unique_ptr<isomem_bootstrap> open_uid(const isomem_bootstrap_args& args) {
  const isomem_services& services = *args.services;
  if (args.unique_id != nullptr) {
    return join(services, parse_unique_id(args.unique_id), args.rank, args.count);
  }
  const auto rank = support::parse_number<int32_t>(support::text_setting(services, "RANK"));
  const auto count = support::parse_number<int32_t>(support::text_setting(services, "WORLD_SIZE"));
  if (!rank || !count || !fixed_venue(services) ||
      support::text_setting(services, kSecretFileSetting).empty()) {
    throw support::Error(ISOMEM_ERROR_INVALID_VALUE,
                         "the uid bootstrap needs an id: pass one to nvshmemx_init_attr with "
                         "NVSHMEMX_INIT_WITH_UNIQUEID, or set RANK, WORLD_SIZE, "
                         "NVSHMEM_BOOTSTRAP_UID_SESSION_ID and NVSHMEM_BOOTSTRAP_UID_SECRET_FILE");
  }
  return join(services, make_id(services), *rank, *count);
}

}  // namespace
}  // namespace isomem::bootstrap

const isomem_bootstrap_plugin* isomem_bootstrap_entry() {
  using namespace isomem::bootstrap;
  static constexpr isomem_bootstrap_plugin kTable = make_table<open_uid>(
      "uid", "PEs that share a unique id, over TCP", never_detected, make_unique_id);
  return &kTable;
}
