// Sends journals to PE 0, so that hosts need no shared file system.
#pragma once

#include "journal/folder.hpp"

namespace isomem::profile {

// Collective. On PE 0 it returns the records of the PEs whose journal files it cannot read.
std::vector<Record> gather_records(const isomem_group& world, const Folder& folder,
                                   const JournalMemory& own);

}  // namespace isomem::profile
