// A report in words. For the CPU only.
#pragma once

#include <isomem/abi/report.h>
#include <isomem/abi/schedule.h>

#include <cstdio>
#include <cstring>
#include <isomem/core/platform.hpp>
#include <string>

ISOMEM_BEGIN_CORE

inline std::string hexadecimal(uint64_t address) {
  char text[24];
  std::snprintf(text, sizeof text, "0x%llx", static_cast<unsigned long long>(address));
  return text;
}

inline const char* comparison_name(int64_t comparison) {
  constexpr const char* kNames[] = {"==", "!=", ">", "<=", "<", ">="};
  return comparison >= 0 && comparison < 6 ? kNames[comparison] : "?";
}

inline std::string describe_cause(const isomem_report& report) {
  const auto number = [&](int index) { return std::to_string(report.values[index]); };
  const auto bytes = [&](int index) {
    return std::to_string(static_cast<uint64_t>(report.values[index])) + " bytes";
  };
  const auto address = [&](int index) { return hexadecimal(report.values[index]); };
  const auto last_rank = [&] { return std::to_string(report.values[1] - 1); };

  switch (report.cause) {
    case ISOMEM_CAUSE_GLOBAL_EXIT: return "ending the job with status " + number(0);
    case ISOMEM_CAUSE_BAD_PE:
      return "pe is " + number(0) + ", but the job has " + number(1) +
             " PEs; pass a world rank from 0 to " + last_rank();
    case ISOMEM_CAUSE_NOT_SYMMETRIC: {
      const char* argument = report.values[2] == ISOMEM_ARGUMENT_DEST     ? "dest"
                             : report.values[2] == ISOMEM_ARGUMENT_SOURCE ? "source"
                                                                          : "sig_addr";
      return std::string(argument) + " (" + address(0) + ", " + bytes(1) +
             ") is not symmetric or runs past the heap; pass memory from nvshmem_malloc";
    }
    case ISOMEM_CAUSE_MISALIGNED:
      return "the address " + address(0) + " is misaligned; it must be a multiple of " + number(1);
    case ISOMEM_CAUSE_BAD_COMPARISON:
      return "cmp is " + number(0) + "; pass one of the NVSHMEM_CMP_ constants";
    case ISOMEM_CAUSE_BAD_SIGNAL_OP:
      return "sig_op is " + number(0) + "; pass NVSHMEM_SIGNAL_SET or NVSHMEM_SIGNAL_ADD";
    case ISOMEM_CAUSE_BAD_TEAM:
      return "team " + number(0) + " is invalid; pass a live team that this PE is a member of";
    case ISOMEM_CAUSE_BAD_ROOT:
      return "root is " + number(0) + ", but the team has " + number(1) +
             " PEs; pass a team rank from 0 to " + last_rank();
    case ISOMEM_CAUSE_OVERLAP:
      return "dest (" + address(0) + ", " + bytes(2) + ") and source (" + address(1) + ", " +
             bytes(3) + ") partly overlap; make them equal or keep them apart";
    case ISOMEM_CAUSE_BAD_STRIDE:
      return "the strides of dest and source are " + number(0) + " and " + number(1) +
             "; each must be at least 1";
    case ISOMEM_CAUSE_JOB_ENDED: return "gave up waiting, because the job has failed or is ending";
    case ISOMEM_CAUSE_WAITING_VALUE:
      return "waiting until the value at " + address(0) + " is " +
             comparison_name(report.values[1]) + " " + number(2) + "; it is " + number(3);
    case ISOMEM_CAUSE_WAITING_MEMBER:
      if (report.values[0] < 0) return "waiting for the other members of a new team";
      return "waiting for PE " + number(1) + " in team " + number(0);
    case ISOMEM_CAUSE_WAITING_PROXY:
      return "waiting for the network" + (report.values[1] < 0 ? "" : " to PE " + number(1));
    case ISOMEM_CAUSE_ELEMENT_TOO_LARGE:
      return "an element of " + bytes(0) + " is too large for this team, which reduces at most " +
             bytes(1) + " at a time";
    default: return "unknown cause " + std::to_string(report.cause);
  }
}

inline std::string call_name(const isomem_report& report) {
  return {report.call, strnlen(report.call, sizeof report.call)};
}

inline std::string describe(const isomem_report& report) {
  return call_name(report) + ": " + describe_cause(report);
}

ISOMEM_END_CORE
