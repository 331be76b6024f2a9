# Compiles a folder's files as one, so that the templates they share are compiled once. Their private
# names must then differ. A file with options of its own stays apart.

# Layouts and properties follow a pattern, down to their names, and each is compiled alone.
set(patterned "/(layouts|suites/(fp8|kquant|large|loading|moe))/[^/]*$")

set(targets quantcheck-references quantcheck-generators quantcheck-harness quantcheck-suites
  quantcheck-mutation builtin-common builtin-common-hooks)
if(QUANTCHECK_SELFTEST)
  list(APPEND targets quantcheck-selftest)
endif()

foreach(target IN LISTS targets)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  quantcheck_sources_of(sources ${target})
  list(FILTER sources EXCLUDE REGEX "${patterned}")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${group})
  endforeach()
endforeach()
