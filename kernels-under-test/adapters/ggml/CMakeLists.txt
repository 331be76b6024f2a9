# ci/setup ggml installs one here, and the glob has the next build notice. ggml_ROOT comes first.
file(GLOB installed CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/.cache/ggml/lib/cmake/ggml*)
find_package(ggml CONFIG QUIET HINTS ${installed})
if(NOT ggml_FOUND)
  message(STATUS "No ggml was found, so its adapter is not built")
  return()
endif()

quantcheck_add_plugin(ggml ${QUANTCHECK_LIB_DIR} graph.cpp plugin.cpp)
target_include_directories(plugin-ggml SYSTEM PRIVATE ${GGML_INCLUDE_DIR})
target_link_libraries(plugin-ggml PRIVATE ggml::ggml)
