# gcov's counters, in what ci/coverage reports.

# The race check would take the counters for stores to watch. So the kernels are counted in a
# plug-in of their own, which LINK_ONLY leaves without that check.
quantcheck_sources_of(kernels plugin-builtin-hooks)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
quantcheck_add_plugin(builtin-counted ${PROJECT_BINARY_DIR}/test-plugins ${kernels})
target_link_libraries(plugin-builtin-counted
  PRIVATE builtin-common-hooks $<LINK_ONLY:quantcheck-runtime-host>)

# Jobs and workers end by exit(), which writes their counters. The tests start thousands of them, and
# four in five counters would be those of the system's headers.
foreach(target quantcheck-references quantcheck-generators
        quantcheck-harness quantcheck-host quantcheck-suites quantcheck-tools quantcheck-commands
        builtin-common builtin-common-hooks plugin-builtin-counted)
  target_compile_options(${target} PRIVATE --coverage -fprofile-abs-path -fprofile-exclude-files=/usr/include/)
  target_link_options(${target} PUBLIC --coverage)
endforeach()
