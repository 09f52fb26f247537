#include "backing/memfd_backing.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <isomem/support/fail.hpp>

#include "units.hpp"

namespace isomem::heap {
namespace {

// Maps inaccessible pages, which use no memory and stay out of core dumps. Returns null on failure.
char* map_inaccessible(char* address, uint64_t bytes, int flags) {
  void* mapped =
      mmap(address, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  madvise(mapped, bytes, MADV_DONTDUMP);
  return static_cast<char*>(mapped);
}

class HostReservation final : public Mapping {
 public:
  HostReservation(char* address, uint64_t bytes) : address_(address), bytes_(bytes) {}
  ~HostReservation() override { munmap(address_, bytes_); }
  char* address() const override { return address_; }

 private:
  char* address_;
  uint64_t bytes_;
};

class FileMapping final : public Mapping {
 public:
  FileMapping(const Placement& place, const Descriptor& file) : place_(place) {
    if (mmap(place.address, place.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get(),
             static_cast<off_t>(place.offset)) == MAP_FAILED) {
      throw support::system_error(fmt::format("cannot map {} bytes of the heap", place.bytes));
    }
    madvise(place.address, place.bytes, MADV_HUGEPAGE);
  }
  // Replaces the mapping instead of unmapping it, so that the addresses stay reserved.
  ~FileMapping() override { map_inaccessible(place_.address, place_.bytes, MAP_FIXED); }
  char* address() const override { return place_.address; }

 private:
  Placement place_;
};

class FileMemory final : public OwnMemory {
 public:
  FileMemory(const Placement& place, const Descriptor& file)
      : place_(place), file_(file), mapping_(place, file) {}
  ~FileMemory() override {
    if (kept_) return;
    fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(place_.offset), static_cast<off_t>(place_.bytes));
  }

  // Allocates the pages now, so that no later access can raise SIGBUS. It works one page at a time,
  // because a signal rolls back a whole fallocate call.
  void populate() {
    for (uint64_t done = 0; done < place_.bytes; done += kPageBytes) {
#ifdef MADV_POPULATE_WRITE
      // A page fault honours MADV_HUGEPAGE, but fallocate does not.
      madvise(place_.address + done, 1, MADV_POPULATE_WRITE);
#endif
      const auto offset = static_cast<off_t>(place_.offset + done);
      if (TEMP_FAILURE_RETRY(fallocate(file_.get(), 0, offset, kPageBytes)) == 0) continue;
      if (errno == ENOSPC) errno = ENOMEM;
      throw support::system_error(fmt::format("cannot commit {} bytes", place_.bytes));
    }
  }

  char* address() const override { return place_.address; }

  void keep_for_peers() override { kept_ = true; }

  Descriptor export_descriptor() const override {
    return Descriptor::checked(fcntl(file_.get(), F_DUPFD_CLOEXEC, 0), "cannot share the heap");
  }

 private:
  Placement place_;
  const Descriptor& file_;
  FileMapping mapping_;
  bool kept_ = false;
};

}  // namespace

MemfdBacking::MemfdBacking()
    : file_(Descriptor::checked(memfd_create("isomem-heap", MFD_CLOEXEC), "memfd_create")) {}

// Does not use MAP_FIXED_NOREPLACE, because ThreadSanitizer replaces an address that it cannot
// shadow with zero.
std::unique_ptr<Mapping> MemfdBacking::reserve(char* hint, uint64_t bytes) {
  char* address = map_inaccessible(hint, bytes, 0);
  return address != nullptr ? std::make_unique<HostReservation>(address, bytes) : nullptr;
}

std::unique_ptr<OwnMemory> MemfdBacking::commit(const Placement& place) {
  lengthen_file(place.offset + place.bytes);
  auto memory = std::make_unique<FileMemory>(place, file_);
  memory->populate();
  return memory;
}

std::unique_ptr<Mapping> MemfdBacking::map_peer(const Placement& place,
                                                const Descriptor& descriptor,
                                                const ShareableHandle&) {
  auto mapping = std::make_unique<FileMapping>(place, descriptor);
  madvise(place.address, place.bytes, MADV_DONTDUMP);
  return mapping;
}

void MemfdBacking::lengthen_file(uint64_t bytes) {
  const std::lock_guard lock(length_mutex_);
  if (bytes <= length_) return;
  // Going past this limit raises SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    support::fail(ISOMEM_ERROR_OUT_OF_MEMORY, "ulimit -f holds a system-memory heap to {} bytes",
                  limit.rlim_cur);
  }
  if (TEMP_FAILURE_RETRY(ftruncate(file_.get(), static_cast<off_t>(bytes))) != 0) {
    throw support::system_error(fmt::format("cannot lengthen the heap to {} bytes", bytes));
  }
  length_ = bytes;
}

std::unique_ptr<Backing> make_system_backing(const isomem_heap_config& config) {
  if (config.cuda_context != nullptr) return make_registered_backing(config);
  return std::make_unique<MemfdBacking>();
}

}  // namespace isomem::heap
