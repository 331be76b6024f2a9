quantcheck_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
# A file that calls HIP is compiled for each back end, and the rest once for all of them.
set(kernels "")
foreach(source IN LISTS sources)
  file(STRINGS ${source} hip_calls REGEX "hip[A-Z][A-Za-z]*\\(" LIMIT_COUNT 1)
  if(hip_calls OR source MATCHES "\\.hip$")
    list(APPEND kernels ${source})
  endif()
endforeach()
list(REMOVE_ITEM sources ${kernels})
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
quantcheck_build_quickly(loader/config.cpp loader/scheme.cpp moe/loader.cpp)

# Built without hooks and with.
foreach(hooks "" -hooks)
  set(common builtin-common${hooks})
  add_library(${common} OBJECT ${sources})
  target_link_libraries(${common}
    PUBLIC quantcheck::api quantcheck-runtime-headers fmt::fmt
    PRIVATE nlohmann_json::nlohmann_json PkgConfig::PCRE2)
  quantcheck_precompile(${common})
  if(hooks)
    target_compile_definitions(${common} PUBLIC QUANTCHECK_HOOKS)
  endif()

  quantcheck_add_plugin(builtin${hooks} ${QUANTCHECK_LIB_DIR} ${kernels})
  target_link_libraries(plugin-builtin${hooks} PRIVATE ${common} quantcheck-runtime-host)
  quantcheck_precompile(plugin-builtin${hooks})

  if(hooks AND NOT QUANTCHECK_CARD_HOOKS)
    continue()
  endif()
  foreach(backend IN LISTS QUANTCHECK_CARD_BACKENDS)
    quantcheck_add_card_plugin(builtin-${backend}${hooks} ${backend} ${QUANTCHECK_LIB_DIR} ${kernels})
    target_link_libraries(plugin-builtin-${backend}${hooks} PRIVATE ${common})
  endforeach()
endforeach()
