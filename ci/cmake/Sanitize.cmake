# For the preset `sanitize`, whose one build serves ci/sanitize and ci/fuzz.

# Neither plug-in has the race check here, so the built-in is compiled once, with its hooks.
set_target_properties(plugin-builtin PROPERTIES
  SOURCES $<TARGET_OBJECTS:plugin-builtin-hooks>
  PRECOMPILE_HEADERS ""
  LINK_LIBRARIES "builtin-common-hooks;quantcheck-runtime-host")
set_target_properties(builtin-common PROPERTIES EXCLUDE_FROM_ALL ON)
foreach(target quantcheck-references quantcheck-harness quantcheck-suites builtin-common-hooks)
  quantcheck_precompile_for_every_file(${target})
endforeach()

# quantcheck_add_options(TARGET REGEX OPTION...) gives the options to the target's sources that match.
function(quantcheck_add_options target regex)
  quantcheck_sources_of(sources ${target})
  list(FILTER sources INCLUDE REGEX "${regex}")
  set_property(SOURCE ${sources} TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS ${ARGN})
endfunction()

# Clang would refuse a file the precompiled header, for having other options than its target.
set(other_options -Xclang -fno-validate-pch)

# Optimizing a file doubles its time to compile, which only the inner loops earn back.
set(optimized -O1 -Wno-pass-failed ${other_options})
# With its checks, even a vector's operator[] is too long for Clang to inline unasked.
set(inlined ${optimized} -mllvm -inline-threshold=600)
set(arithmetic "dtype|minifloat|tensor|weight_matrix|code_rows|blocks")
quantcheck_add_options(quantcheck-references "/(ops/.*|json|json_document|${arithmetic})\\.cpp$" ${optimized})
quantcheck_add_options(quantcheck-generators
  "/(params|random|matrix_maker|quantized_matrix|blocks|shuffles|gemm_data|layouts/(parts|fp8|gptq))\\.cpp$"
  ${inlined})
quantcheck_add_options(quantcheck-harness "/(guarded_buffer|judge|strided_tensor)\\.cpp$" ${inlined})
quantcheck_add_options(quantcheck-runtime-host "/scheduler\\.cpp$" ${optimized})
quantcheck_add_options(builtin-common-hooks "/(checkpoint|layouts|moe_weights|tensor)\\.cpp$" ${optimized})
quantcheck_add_options(plugin-builtin-hooks "\\.hip$" ${optimized})

# libFuzzer is guided by the code that reads files. Its counters would only slow the rest.
set(guiding -fsanitize=fuzzer-no-link ${other_options})
quantcheck_add_options(quantcheck-references "/formats/" ${guiding})
quantcheck_add_options(quantcheck-references "/(${arithmetic})\\.cpp$" -fno-sanitize=fuzzer-no-link)
quantcheck_add_options(quantcheck-generators "/(params|scheme_params|[a-z_]*case)\\.cpp$" ${guiding})
quantcheck_add_options(quantcheck-suites "/audit/" ${guiding})
quantcheck_add_options(quantcheck-harness
  "/(bug_record|case_file|expected_failures|results.*|run_shard|reports/.*)\\.cpp$" ${guiding})

# The sanitizers' functions are in the worker that loads a plug-in.
foreach(target plugin-builtin plugin-builtin-hooks plugin-undefined_behaviour)
  target_link_options(${target} PRIVATE LINKER:-z,undefs)
endforeach()
