# shellcheck shell=bash
# What the scripts here share. Each takes the build folder as its first argument.
set -euo pipefail

build=$(realpath "${1:?give the build folder}")
export PATH=$build/bin:$PATH:/usr/sbin

skip() {
  echo "Skipped: $*"
  exit 77
}

# expect CODE PATTERN COMMAND...: the command ends with CODE, and a line of its output matches.
expect() {
  local code=$1 pattern=$2 output status=0
  shift 2
  output=$("$@" 2>&1) || status=$?
  if ((status != code)) || ! grep -Eq -- "$pattern" <<<"$output"; then
    printf '%s\n' "$output" "Expected code $code and '$pattern', got code $status from: $*"
    exit 1
  fi
}
