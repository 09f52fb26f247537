// What the PEs' monitors tell each other.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

namespace isomem::runtime {

struct Note {
  enum class Kind : uint32_t {
    kPing,
    kReceipt,
    kLeft,      // `subject` exited with `status`, without finalize.
    kFailed,    // `subject` is lost, as the text says.
    kEnd,       // End with `status`. A text is a failure that led to it.
    kStuck,     // The sender has been in one wait for `value` nanoseconds.
    kGiveUp,    // All who remain are stuck.
    kQuestion,  // What are you doing? For a stall, `value` is its key and the text its call.
    kAnswer,    // The text says; `subject` is the member waited for, or -1.
    kReported   // A stall report has been printed.
  };
  enum Flag : uint32_t {
    kWantsReceipt = 1 << 0,
    kFatal = 1 << 1,            // A question: its report will end the job.
    kInSameCall = 1 << 2,       // An answer.
    kAlreadyReported = 1 << 3,  // An answer: a report has covered the stall asked about.
    kHelpless = 1 << 4,         // Stuck: for that time, only another PE could have ended the wait.
  };

  Kind kind;
  uint32_t flags = 0;
  int32_t from = -1;
  int32_t to = -1;
  int32_t subject = -1;
  int32_t status = 0;
  uint64_t survey = 0;  // Pairs an answer with its question.
  uint64_t value = 0;
  char letters[472] = {};

  bool has(Flag flag) const { return (flags & flag) != 0; }
  std::string text() const { return {letters, strnlen(letters, sizeof letters)}; }
  Note saying(const std::string& text) const {
    Note note = *this;
    text.copy(note.letters, sizeof letters);
    return note;
  }
};

// A PE that can no longer be reached.
struct Loss {
  enum class Kind {
    kDied,         // Its process has ended.
    kExited,       // Likewise, with status zero.
    kCutOff,       // The connection to it broke.
    kNeverReached  // There never was one, which says nothing of the PE.
  };

  int32_t pe;
  Kind kind;
  std::string cause;  // Follows the PE's name in a sentence.
};

struct News {
  std::vector<Note> notes;
  std::vector<Loss> losses;  // They come after the notes.
};

}  // namespace isomem::runtime
