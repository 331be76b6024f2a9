# For the preset `sanitize`, whose one build serves ci/sanitize and ci/fuzz.

# Neither plug-in has the race check here, so the built-in is compiled once, with its hooks.
set_target_properties(plugin-builtin PROPERTIES
  SOURCES $<TARGET_OBJECTS:plugin-builtin-hooks>
  LINK_LIBRARIES "builtin-common-hooks;quantcheck-runtime-host")
set_target_properties(builtin-common PROPERTIES EXCLUDE_FROM_ALL ON)

# quantcheck_add_options(FOLDERS OPTION...) gives the options to every source under the folders.
# Clang would refuse those files the precompiled header, for having other options than it had.
function(quantcheck_add_options folders)
  list(TRANSFORM folders PREPEND ${PROJECT_SOURCE_DIR}/)
  quantcheck_sources(sources ${folders})
  list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  set_property(SOURCE ${sources} TARGET_DIRECTORY quantcheck-references quantcheck-generators
    quantcheck-harness quantcheck-tools APPEND PROPERTY COMPILE_OPTIONS ${ARGN} -Xclang -fno-validate-pch)
endfunction()

# The arithmetic is optimized, or the quick tier would take many minutes under the sanitizers.
quantcheck_add_options("references/base;references/bounds;references/quant;references/ops;\
generators/layouts;generators/weights;suites/harness/check;suites/harness/worker" -O1 -Wno-pass-failed)
foreach(target plugin-builtin-hooks quantcheck-runtime-host)
  target_compile_options(${target} PRIVATE -O1 -Wno-pass-failed)
endforeach()

# libFuzzer is guided by the code that reads files. Its counters would only slow the rest.
quantcheck_add_options("references/formats;references/model;generators/space;suites/harness/report;\
suites/harness/run;suites/tools/audit" -fsanitize=fuzzer-no-link)
target_compile_options(quantcheck-code-objects PRIVATE -fsanitize=fuzzer-no-link)

# The sanitizers' functions are in the worker that loads a plug-in.
foreach(target plugin-builtin plugin-builtin-hooks plugin-undefined_behaviour)
  target_link_options(${target} PRIVATE LINKER:-z,undefs)
endforeach()
