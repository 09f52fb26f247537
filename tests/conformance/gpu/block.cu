#define NAMES BLOCK_NAMES
#define TABLE block_table
#include "gpu/interpreter.cuh"
