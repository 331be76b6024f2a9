# Sources without hooks are compiled once; those with hooks, once for each of the two plug-ins.
set(plain_sources
  loader/checkpoint.cpp
  loader/config.cpp
  loader/name_pattern.cpp
  moe/activation.hip
  moe/align.hip
  moe/grouped_gemm.hip
  moe/layer.cpp
  moe/loader.cpp
  moe/operations.cpp
  moe/reduce.hip
  moe/router.hip
  plugin.cpp
  support/call.cpp
  support/tensor.cpp)
set(hooked_sources
  moe/processing.cpp)

set(kernels ${plain_sources} ${hooked_sources})
list(FILTER kernels INCLUDE REGEX "\\.hip$")
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
quantcheck_build_quickly(loader/checkpoint.cpp loader/config.cpp)

add_library(quantcheck-builtin OBJECT ${plain_sources})
target_link_libraries(quantcheck-builtin PUBLIC
  quantcheck::api quantcheck-runtime-host fmt::fmt nlohmann_json::nlohmann_json PkgConfig::PCRE2)

foreach(name builtin builtin-hooks)
  quantcheck_add_plugin(${name} ${QUANTCHECK_LIB_DIR} ${hooked_sources})
  target_link_libraries(plugin-${name} PRIVATE quantcheck-builtin)
endforeach()
target_compile_definitions(plugin-builtin-hooks PRIVATE QUANTCHECK_HOOKS)
