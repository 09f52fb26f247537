#include "output.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>

#include <cstring>

namespace isomem::run {
namespace {

constexpr size_t kLongestLine = size_t{64} << 20;  // A longer one goes out in pieces.
constexpr size_t kPipeBytes = size_t{64} << 10;

bool same_file(int first, int second) {
  struct stat one {};
  struct stat other {};
  return ::fstat(first, &one) == 0 && ::fstat(second, &other) == 0 && one.st_dev == other.st_dev &&
         one.st_ino == other.st_ino;
}

// Puts a pseudo-terminal in the pipe's place if one can be had, so that stdio flushes each line.
void imitate_terminal(Pipe& pipe, int terminal) {
  constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  Descriptor reader(::posix_openpt(kFlags));
  if (!reader || ::unlockpt(reader.get()) != 0) return;
  Descriptor writer(::ioctl(reader.get(), TIOCGPTPEER, kFlags));
  termios modes{};
  if (!writer || ::tcgetattr(writer.get(), &modes) != 0) return;
  ::cfmakeraw(&modes);
  ::tcsetattr(writer.get(), TCSANOW, &modes);
  winsize size{};
  if (::ioctl(terminal, TIOCGWINSZ, &size) == 0) ::ioctl(writer.get(), TIOCSWINSZ, &size);
  pipe.reader = std::move(reader);
  pipe.writer = std::move(writer);
}

bool write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = ::write(descriptor, text.data(), text.size());
    if (count >= 0) {
      text.remove_prefix(count);
    } else if (errno == EAGAIN) {
      bootstrap::wait_for(descriptor, POLLOUT, kNever);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

Output::Output() : one_destination_(same_file(STDOUT_FILENO, STDERR_FILENO)) {
  own_lines_ = add_source(STDERR_FILENO);
  ::fcntl(own_lines_.get(), F_SETFL, O_NONBLOCK);  // Ending the job must not wait for a reader.
}

Descriptor Output::add_source(int destination) {
  Pipe pipe;
  if (destination == STDOUT_FILENO && ::isatty(destination) != 0) {
    imitate_terminal(pipe, destination);
  }
  ::fcntl(pipe.reader.get(), F_SETFL, O_NONBLOCK);
  sources_.push_back({std::move(pipe.reader), destination});
  return std::move(pipe.writer);
}

void Output::start() {
  thread_ = std::thread([this] {
    pass_on();
    finished_.writer = Descriptor();
  });
}

void Output::say(const std::string& text) const {
  const std::string line = "shmem-run: " + text + "\n";
  [[maybe_unused]] const ssize_t count = ::write(own_lines_.get(), line.data(), line.size());
}

bool Output::finish(Clock::time_point deadline) {
  if (!thread_.joinable() && !own_lines_) return true;
  if (!thread_.joinable()) start();
  own_lines_ = Descriptor();
  if (!bootstrap::wait_for(finished_.reader.get(), POLLIN, deadline) && deadline != kNever) {
    return false;
  }
  thread_.join();
  return true;
}

void Output::pass_on() {
  std::vector<pollfd> watched(sources_.size());
  for (bool running = true; running;) {
    for (size_t index = 0; index < sources_.size(); ++index) {
      watched[index] = {sources_[index].reader.get(), POLLIN, 0};
    }
    if (::poll(watched.data(), watched.size(), -1) <= 0) continue;
    for (size_t index = 1; index < sources_.size(); ++index) {
      if (watched[index].revents != 0) read_from(sources_[index]);
    }
    if (watched[0].revents != 0) read_from(sources_[0]);
    running = (watched[0].revents & POLLHUP) == 0;
  }
  for (Source& source : sources_) {
    while (read_from(source)) continue;
    write_out(source, source.unfinished_line);
  }
}

// False if there was nothing to read.
bool Output::read_from(Source& source) {
  if (!source.reader) return false;
  std::array<char, kPipeBytes> chunk;
  const ssize_t count = ::read(source.reader.get(), chunk.data(), chunk.size());
  if (count < 0 && errno == EAGAIN) return false;
  std::string& held = source.unfinished_line;
  if (count <= 0) {
    source.reader = Descriptor();
    write_out(source, std::exchange(held, {}));
    return false;
  }
  const std::string_view fresh(chunk.data(), count);
  const size_t whole = held.size() >= kLongestLine ? fresh.size() : fresh.rfind('\n') + 1;
  if (whole > 0) {
    write_out(source, held.append(fresh.substr(0, whole)));
    held.clear();
  }
  held += fresh.substr(whole);
  return true;
}

void Output::write_out(const Source& source, std::string_view text) {
  if (text.empty()) return;
  const Source*& owner = line_owners_[one_destination_ ? 0 : source.destination];
  if (owner != nullptr && owner != &source) write_all(source.destination, "\n");
  owner = text.back() == '\n' ? nullptr : &source;
  if (write_all(source.destination, text)) return;

  if (errno != EPIPE && !std::exchange(failed_, true)) {
    write_all(STDERR_FILENO,
              std::string("shmem-run: cannot write the output: ") + std::strerror(errno) + "\n");
  }
  // The PEs now get SIGPIPE, as they would with nothing in between.
  for (size_t index = 1; index < sources_.size(); ++index) {
    if (sources_[index].destination == source.destination) sources_[index].reader = Descriptor();
  }
}

}  // namespace isomem::run
