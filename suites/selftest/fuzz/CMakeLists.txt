# One libFuzzer program for each *_fuzzer.cpp. They link only in the preset `sanitize`; other builds
# list them so that clang-tidy has their flags.
add_library(fuzz-support OBJECT EXCLUDE_FROM_ALL support.cpp)
target_link_libraries(fuzz-support PUBLIC quantcheck-suites quantcheck-tools)

add_custom_target(fuzzers)
file(GLOB sources CONFIGURE_DEPENDS *_fuzzer.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE fuzz-support quantcheck-suites)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  add_dependencies(fuzzers ${name})
endforeach()
target_link_libraries(code_objects_fuzzer PRIVATE quantcheck-code-objects)
