#include "output/result_file.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <sstream>

#include "output/print.hpp"

namespace isomem::bench {
namespace {

namespace fs = std::filesystem;

// Resolves symbolic links. weakly_canonical alone stops at a link whose target does not exist yet.
fs::path target_of(const std::string& name) {
  constexpr int kMaxLinks = 40;
  std::error_code failure;
  fs::path path = fs::absolute(name, failure);
  for (int links = 0; links < kMaxLinks && fs::is_symlink(path, failure); ++links)
    path = path.parent_path() / fs::read_symlink(path, failure);
  const fs::path target = fs::weakly_canonical(path, failure);
  return failure ? path : target;
}

// Removes a file without changing errno.
void discard(const fs::path& path) {
  const int code = errno;
  unlink(path.c_str());
  errno = code;
}

bool write_text(const fs::path& path, const char* mode, const std::string& text) {
  FILE* const file = std::fopen(path.c_str(), mode);
  if (file == nullptr) return false;
  const bool is_whole = std::fwrite(text.data(), 1, text.size(), file) == text.size();
  return std::fclose(file) == 0 && is_whole;
}

}  // namespace

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code ignored;
  return !a.empty() && !b.empty() &&
         (target_of(a) == target_of(b) || fs::equivalent(a, b, ignored));
}

ResultFile::ResultFile(std::string name, Print print)
    : name_(std::move(name)),
      print_(print),
      target_(target_of(name_)),
      temporary_(target_.parent_path() / fmt::format(".shmem-bench.{}", getpid())) {}

std::string ResultFile::error_text() const {
  return fmt::format("cannot write {}: {}", name_, std::strerror(errno));
}

std::string ResultFile::problem() const {
  if (name_.empty()) return "";
  if (access(name_.c_str(), W_OK) == 0) {
    if (!fs::is_directory(name_)) return "";
    errno = EISDIR;
  } else if (errno == ENOENT && write_temporary("")) {
    discard(temporary_);
    return "";
  }
  return error_text();
}

bool ResultFile::write_temporary(const std::string& text) const {
  discard(temporary_);
  return write_text(temporary_, "wx", text);
}

bool ResultFile::replace(const std::string& text) const {
  if (write_temporary(text)) {
    struct stat old {};
    if (stat(target_.c_str(), &old) == 0) chmod(temporary_.c_str(), old.st_mode & ACCESSPERMS);
    if (std::rename(temporary_.c_str(), target_.c_str()) == 0) return true;
  }
  discard(temporary_);
  return false;
}

std::string ResultFile::render(const Results& results) const {
  std::ostringstream text;
  print_(text, results);
  return text.str();
}

bool ResultFile::is_regular_or_absent() const {
  struct stat status {};
  return stat(name_.c_str(), &status) != 0 || S_ISREG(status.st_mode);
}

void ResultFile::write_partial(const Results& results) const {
  if (!name_.empty() && is_regular_or_absent()) replace(render(results));
}

bool ResultFile::write_final(const Results& results) const {
  if (name_.empty()) return true;
  const std::string text = render(results);
  const bool is_regular = is_regular_or_absent();
  if (is_regular && replace(text)) return true;
  // The folder may be read-only, or the file may be a mount point. After any other error, such as
  // a full disk, writing in place would only destroy the old file.
  const bool goes_in_place =
      !is_regular || errno == EACCES || errno == EPERM || errno == EROFS || errno == EBUSY;
  if (goes_in_place && write_text(name_, "w", text)) return true;
  print_message(error_text());
  return false;
}

}  // namespace isomem::bench
