// The notes at the top of the report: performance hints, and what the profile is missing.
#pragma once

#include <string>
#include <vector>
#include "analysis/summary.hpp"

namespace isomem::profile {

// Plain text, not markup.
struct Note {
  std::string title;
  std::string text;
};

std::vector<Note> find_hints(const Run& run, const Summary& summary);
std::vector<Note> find_omissions(const Run& run);

}  // namespace isomem::profile
