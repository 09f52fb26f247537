# isomem_add_fuzzer(NAME SOURCE RUNS [CLANG_OPTION...]): builds SOURCE.cpp with clang's libFuzzer, and
# adds a seeded test of RUNS inputs from SOURCE.dict. To fuzz longer, run the program with no -runs.
function(isomem_add_fuzzer name source runs)
  if(ISOMEM_SANITIZE)
    return() # It has sanitizers of its own, in the plain build.
  endif()
  find_program(ISOMEM_CLANG clang++)
  if(ISOMEM_CLANG)
    execute_process(COMMAND ${ISOMEM_CLANG} -print-resource-dir OUTPUT_VARIABLE resources
      OUTPUT_STRIP_TRAILING_WHITESPACE)
    file(GLOB libfuzzer ${resources}/lib/*/libclang_rt.fuzzer*)
  endif()
  if(NOT libfuzzer)
    isomem_add_test(fuzz.${name} COMMAND sh -c "echo Skipped: no clang with libFuzzer && exit 77")
    return()
  endif()
  get_filename_component(source ${source} ABSOLUTE)
  set(program ${ISOMEM_OUTPUT_DIR}/tests/${name}-fuzz)
  # -no-pie: the ASan of clang before 17 cannot start under some kernels' address randomisation.
  add_custom_command(OUTPUT ${program} DEPENDS ${source}.cpp DEPFILE ${name}.d
    COMMAND ${CMAKE_COMMAND} -E make_directory ${ISOMEM_OUTPUT_DIR}/tests
    COMMAND ${ISOMEM_CLANG} -std=c++20 -gline-tables-only -no-pie -MD -MF ${name}.d -Wall -Wextra
      -Wno-missing-field-initializers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
      -DISOMEM_PROJECT_VERSION=nullptr -I${PROJECT_SOURCE_DIR}/src
      -I${ISOMEM_SOURCE_DIR}/interfaces/include -I${ISOMEM_SOURCE_DIR}/components/support/include
      ${ARGN} ${source}.cpp -lfmt -o ${program})
  add_custom_target(${name}_fuzzer ALL DEPENDS ${program})
  isomem_add_test(fuzz.${name}
    COMMAND ${program} -seed=1 -runs=${runs} -max_len=512 -len_control=0 -dict=${source}.dict
      -verbosity=0)
endfunction()
