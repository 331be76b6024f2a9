quantcheck_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
set(kernels ${sources})
list(FILTER kernels INCLUDE REGEX "\\.hip$")
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
quantcheck_build_quickly(loader/checkpoint.cpp loader/config.cpp loader/scheme.cpp)

# Built without hooks and with. ccache sees that most files are the same either way.
foreach(name builtin builtin-hooks)
  quantcheck_add_plugin(${name} ${QUANTCHECK_LIB_DIR} ${sources})
  target_link_libraries(plugin-${name} PRIVATE
    quantcheck-runtime-host fmt::fmt nlohmann_json::nlohmann_json PkgConfig::PCRE2)
endforeach()
target_compile_definitions(plugin-builtin-hooks PRIVATE QUANTCHECK_HOOKS)
