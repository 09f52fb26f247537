/* A plugin that can be loaded and chosen, but not used. Macros give it its faults. */
#include <isomem/abi/bootstrap.h>
#include <isomem/abi/transport.h>
#include <stdlib.h>

#ifndef MAJOR_STEP
#define MAJOR_STEP 0
#endif
#ifndef MINOR_STEP
#define MINOR_STEP 0
#endif
#ifndef PRIORITY
#define PRIORITY 0
#endif

#ifdef KIND_bootstrap
typedef isomem_bootstrap_plugin Table;
#else
typedef isomem_transport_plugin Table;
#endif

static void never_called(void) { abort(); }
#define PROVIDE(entry) table.entry = (__typeof__(table.entry))never_called

#ifdef KIND_bootstrap
static int detect(const isomem_services* services) {
  const char* score = services->setting(services->context, "SCORE_OF_" NAME);
  return score != NULL ? atoi(score) : 0;
}

const Table* isomem_bootstrap_entry(void) {
  static Table table = {.detect = detect};
  PROVIDE(allgather);
  PROVIDE(end_job);
#else
const Table* isomem_transport_entry(void) {
  static Table table = {.priority = PRIORITY};
  PROVIDE(register_memory);
  PROVIDE(unregister_memory);
  PROVIDE(submit);
  PROVIDE(progress);
#endif
  PROVIDE(close);
#ifndef WITHOUT_OPEN
  PROVIDE(open);
#endif
#ifdef ENDS_BEFORE
  table.size = offsetof(Table, ENDS_BEFORE);
#else
  table.size = sizeof table;
#endif
  table.abi_version = ISOMEM_ABI_VERSION + MAJOR_STEP * 0x10000 + MINOR_STEP;
  table.name = NAME;
  table.version = "7.8.9";
  table.description = "A fake";
  return &table;
}
