# Makes the two archives that NVSHMEM programs link by name. nvlink reads them too, and refuses
# linker scripts and thin archives and warns of empty ones, so each is ordinary and has one member.
function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

file(REMOVE ${FOLDER}/libnvshmem.a ${FOLDER}/libnvshmem_device.a)

# The device API is all in the headers.
file(WRITE header_only.c "__attribute__((used)) static void isomem_is_header_only(void) {}\n")
run(${CC} -c -fPIC header_only.c)
run(${AR} rcsD ${FOLDER}/libnvshmem_device.a header_only.o)

# A process has one PE, so there is no static library. The member is a shared object with the real
# one's soname and symbols and no code: a program that links it loads the real one.
run(${NM} --dynamic --defined-only ${LIBRARY})
string(REGEX MATCHALL " [TW] [A-Za-z0-9_]+" functions "${output}")
list(TRANSFORM functions REPLACE "^ . (.+)" ".globl \\1\n.type \\1, %function\n\\1:\n")
file(WRITE imports.s ".text\n" ${functions} ".byte 0\n")
run(${CC} -shared -nostdlib -Wa,--noexecstack imports.s -o imports.so
  -Wl,-soname,${SONAME} -Wl,--version-script=${VERSION_SCRIPT})
run(${AR} rcsD ${FOLDER}/libnvshmem.a imports.so)
