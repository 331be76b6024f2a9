# For the preset `coverage`. Only what ci/coverage reports is instrumented, so ccache has the rest.
include(${CMAKE_CURRENT_LIST_DIR}/Instrumented.cmake)
quantcheck_precompile(plugin-builtin)
foreach(target quantcheck-references quantcheck-generators
        builtin-common-hooks plugin-builtin plugin-builtin-hooks)
  target_compile_options(${target} PRIVATE --coverage -fprofile-abs-path)
  target_link_options(${target} PUBLIC --coverage)

  # GCC cannot give the precompiled header to a file with options of its own.
  quantcheck_sources_of(sources ${target})
  foreach(source IN LISTS sources)
    get_source_file_property(options ${source} TARGET_DIRECTORY ${target} COMPILE_OPTIONS)
    if(options)
      set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
    endif()
  endforeach()
endforeach()
