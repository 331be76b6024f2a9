# A file that calls HIP is a .hip file, and is compiled for each back end. The rest serve them all.
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.hip)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)

# Built without hooks and with.
foreach(hooks "" -hooks)
  set(common builtin-common${hooks})
  add_library(${common} OBJECT ${sources})
  target_link_libraries(${common}
    PUBLIC quantcheck::api quantcheck-runtime-headers fmt::fmt
    PRIVATE nlohmann_json::nlohmann_json PkgConfig::PCRE2)
  if(hooks)
    target_compile_definitions(${common} PUBLIC QUANTCHECK_HOOKS)
  endif()

  quantcheck_add_plugin(builtin${hooks} ${QUANTCHECK_LIB_DIR} ${kernels})
  target_link_libraries(plugin-builtin${hooks} PRIVATE ${common} quantcheck-runtime-host)

  if(hooks AND NOT QUANTCHECK_CARD_HOOKS)
    continue()
  endif()
  foreach(backend IN LISTS QUANTCHECK_CARD_BACKENDS)
    quantcheck_add_card_plugin(builtin-${backend}${hooks} ${backend} ${QUANTCHECK_LIB_DIR} ${kernels})
    target_link_libraries(plugin-builtin-${backend}${hooks} PRIVATE ${common})
  endforeach()
endforeach()
