#define NAMES WARP_NAMES
#define TABLE warp_table
#include "gpu/interpreter.cuh"
