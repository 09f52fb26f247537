#define NAMES THREAD_NAMES
#define TABLE thread_table
#include "gpu/interpreter.cuh"
