// Decides whether this file's kernels contain the IBGDA code. With -rdc that code is assembled once
// for the whole file, so it is included. Without -rdc it is assembled again for each kernel, so a
// program must ask for it with -DISOMEM_IBGDA=1.
#pragma once

#ifndef ISOMEM_IBGDA
#if defined(__CUDACC_RDC__) || defined(__CLANG_RDC__) || defined(ISOMEM_BUILDING_LIBRARY)
#define ISOMEM_IBGDA 1
#else
#define ISOMEM_IBGDA 0
#endif
#endif
