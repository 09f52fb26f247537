#!/usr/bin/env bash
# shmem-plugin-check finds each fault that the chaos transport can be given, and refuses bad input.
# shellcheck source=tests/transport/common.sh
source "$(dirname "$0")/common.sh"
chaos=$build/tests/plugins/isomem_transport_chaos.so

# finds FAULT CHECK PATTERN
finds() {
  ISOMEM_CHAOS_FAULT=$1 expect 1 "^FAIL +$2 .*$3" shmem-plugin-check --only "$2" "$chaos"
}

finds early_flush put "has not delivered its data"
finds short_get get "has not delivered its data"
finds reordered_sends send "out of order"
finds double_completion burst "came twice"
ISOMEM_CHAOS_MODE=ordered finds reordered_puts order "overtook"
ISOMEM_CHAOS_MODE=offload expect 1 "^FAIL .*not done after 1 s" \
  shmem-plugin-check --timeout 1 --only offload "$chaos"
ISOMEM_CHAOS_MODE=other expect 1 "^FAIL +open .*is not a mode" shmem-plugin-check "$chaos"

expect 2 "give a plugin's path" shmem-plugin-check
expect 2 "takes whole seconds, not 1.5" shmem-plugin-check --timeout 1.5 "$chaos"
expect 2 "no check is called putt" shmem-plugin-check --only putt "$chaos"
expect 2 "missing.so: cannot open" shmem-plugin-check missing.so
expect 2 "exports neither" shmem-plugin-check "$build/lib/libisomem_runtime.so"
