# Keeps out what a parent project or a packager meant for other code. None of this reaches them.

if(NOT PROJECT_IS_TOP_LEVEL)
  set_directory_properties(PROPERTIES
    COMPILE_OPTIONS "" COMPILE_DEFINITIONS "" INCLUDE_DIRECTORIES "" LINK_OPTIONS "")
  set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)
  unset(CMAKE_CXX_CLANG_TIDY)
endif()
# Files have private names in common.
set(CMAKE_UNITY_BUILD OFF)

# The references need NaNs, infinities and IEEE rounding.
string(TOUPPER "${CMAKE_BUILD_TYPE};${CMAKE_CONFIGURATION_TYPES}" QUANTCHECK_CONFIGURATIONS)
list(REMOVE_ITEM QUANTCHECK_CONFIGURATIONS "")
list(TRANSFORM QUANTCHECK_CONFIGURATIONS PREPEND CMAKE_CXX_FLAGS_ OUTPUT_VARIABLE variables)
foreach(flags CMAKE_CXX_FLAGS ${variables})
  string(REGEX REPLACE "-f(fast-math|finite-math-only|unsafe-math-optimizations)" ""
    ${flags} "${${flags}}")
  string(REPLACE -Ofast -O3 ${flags} "${${flags}}")
endforeach()

# With no build type, the references and the emulator would be unoptimized.
if(NOT QUANTCHECK_CONFIGURATIONS)
  string(PREPEND CMAKE_CXX_FLAGS "-O2 ")
endif()
