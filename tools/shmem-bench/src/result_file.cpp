#include "result_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <sstream>

#include "print.hpp"

namespace isomem::bench {
namespace {

namespace fs = std::filesystem;

// weakly_canonical alone stops at a link to a file that is yet to be made.
fs::path target_of(const std::string& name) {
  constexpr int kMaxLinks = 40;
  std::error_code failure;
  fs::path path = fs::absolute(name, failure);
  for (int links = 0; links < kMaxLinks && fs::is_symlink(path, failure); ++links)
    path = path.parent_path() / fs::read_symlink(path, failure);
  const fs::path target = fs::weakly_canonical(path, failure);
  return failure ? path : target;
}

// Keeps errno.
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

bool name_one_file(const std::string& a, const std::string& b) {
  std::error_code ignored;
  return !a.empty() && !b.empty() &&
         (target_of(a) == target_of(b) || fs::equivalent(a, b, ignored));
}

ResultFile::ResultFile(std::string name, Print print)
    : name_(std::move(name)),
      print_(print),
      target_(target_of(name_)),
      draft_(target_.parent_path() / formatted(".shmem-bench.%d", getpid())) {}

std::string ResultFile::complaint() const {
  const char* const cause = std::strerror(errno);
  return "cannot write " + name_ + ": " + cause;
}

std::string ResultFile::problem() const {
  if (name_.empty()) return "";
  if (access(name_.c_str(), W_OK) == 0) {
    if (!fs::is_directory(name_)) return "";
    errno = EISDIR;
  } else if (errno == ENOENT && write_draft("")) {
    discard(draft_);
    return "";
  }
  return complaint();
}

bool ResultFile::write_draft(const std::string& text) const {
  discard(draft_);
  return write_text(draft_, "wx", text);
}

bool ResultFile::replace(const std::string& text) const {
  if (write_draft(text)) {
    struct stat old {};
    if (stat(target_.c_str(), &old) == 0) chmod(draft_.c_str(), old.st_mode & ACCESSPERMS);
    if (std::rename(draft_.c_str(), target_.c_str()) == 0) return true;
  }
  discard(draft_);
  return false;
}

bool ResultFile::write(const Results& results, bool is_last) const {
  if (name_.empty()) return true;
  std::ostringstream text;
  print_(text, results);
  struct stat status {};
  const bool is_plain = stat(name_.c_str(), &status) != 0 || S_ISREG(status.st_mode);
  if (is_plain && replace(text.str())) return true;
  if (!is_last) return false;
  // The folder may be closed to us, or the file a mount point. On a full disk the old one stays.
  const bool goes_in_place =
      !is_plain || errno == EACCES || errno == EPERM || errno == EROFS || errno == EBUSY;
  if (goes_in_place && write_text(name_, "w", text.str())) return true;
  say(complaint());
  return false;
}

}  // namespace isomem::bench
