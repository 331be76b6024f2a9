# What the instrumented builds do to compile sooner. The default build precompiles nothing, so it is
# the one that notices a missing #include.

# quantcheck_precompile(TARGET [HEADER]...) precompiles the usual headers, and those given.
function(quantcheck_precompile target)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  target_precompile_headers(${target} PRIVATE ${PROJECT_SOURCE_DIR}/ci/cmake/usual_headers.hpp ${ARGN})
  # ccache does not keep what uses a precompiled header.
  set_property(TARGET ${target} PROPERTY CXX_COMPILER_LAUNCHER "")
endfunction()

# quantcheck_sources_of(VARIABLE TARGET) lists the target's sources by their full paths.
function(quantcheck_sources_of variable target)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(TRANSFORM sources PREPEND ${folder}/ REGEX "^[^/]")
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# The built-in's host code is compiled once, with its hooks, for both plug-ins. LINK_ONLY leaves the
# race check out of the one that runs most cases: it would take gcov's counters for stores to watch.
set_target_properties(plugin-builtin PROPERTIES
  LINK_LIBRARIES "builtin-common-hooks;$<LINK_ONLY:quantcheck-runtime-host>")
set_target_properties(builtin-common PROPERTIES EXCLUDE_FROM_ALL ON)

quantcheck_precompile(quantcheck-references references/formats/tensor.hpp)
quantcheck_precompile(quantcheck-generators generators/case_space.hpp)
quantcheck_precompile(builtin-common-hooks)
quantcheck_precompile(plugin-builtin-hooks)
