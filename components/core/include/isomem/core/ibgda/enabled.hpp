// Whether this file's kernels can drive a NIC. Under -rdc that code is assembled once for the file,
// and otherwise once for each kernel, so there a program must ask for it with -DISOMEM_IBGDA=1.
#pragma once

#ifndef ISOMEM_IBGDA
#if defined(__CUDACC_RDC__) || defined(__CLANG_RDC__) || defined(ISOMEM_BUILDING_LIBRARY)
#define ISOMEM_IBGDA 1
#else
#define ISOMEM_IBGDA 0
#endif
#endif
