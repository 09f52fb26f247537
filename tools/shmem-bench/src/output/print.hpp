// Prints the results as text, JSON or a plot. Each printer escapes the names of hosts, programs and
// plugins, which may hold any bytes.
#pragma once

#include <ostream>
#include <string>

#include "output/results.hpp"

namespace isomem::bench {

// Prints one line on standard error.
void print_message(const std::string& message);

// Three digits and a unit, as "12.3 us".
std::string time_text(double seconds);
std::string cliff_text(const Cliff& cliff);
std::string job_text(const Results& results);
std::string totals_text(const Results& results);

void print_table(std::ostream& out, const Series& series);
void print_summary(std::ostream& out, const Results& results);

void print_json(std::ostream& out, const Results& results);
void print_plot(std::ostream& out, const Results& results);

}  // namespace isomem::bench
