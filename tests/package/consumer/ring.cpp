#include "ring.c"
