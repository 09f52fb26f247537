// A kernel that can call every device reduction.
#define NAMES DEVICE_REDUCTIONS
#define TABLE every_reduction_table
#include "gpu/interpreter.cuh"
