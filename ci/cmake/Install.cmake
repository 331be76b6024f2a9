# The install tree, the CMake package and the Debian package. docs/rocm-ci.md lists the components.
# Paths are not GNUInstallDirs', because the command finds its files by them.

# quantcheck_install_programs(COMPONENT FOLDER TARGET...) has the targets find their libraries in
# the tree's own lib, wherever it is moved, and else where they were when linked.
function(quantcheck_install_programs component folder)
  cmake_path(SET libraries lib)
  cmake_path(RELATIVE_PATH libraries BASE_DIRECTORY ${folder})
  foreach(target IN LISTS ARGN)
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN/${libraries})
    # A run path that is rewritten on install is padded with empty entries, each of which means the
    # current folder. That may be a stranger's checkpoint.
    set_target_properties(${target} PROPERTIES
      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${target} DESTINATION ${folder} COMPONENT ${component})
  endforeach()
endfunction()

set(package lib/cmake/quantcheck)
set(tests bin/quantcheck-tests)

quantcheck_install_programs(runtime bin quantcheck)
if(QUANTCHECK_GTEST)
  quantcheck_install_programs(runtime bin quantcheck-gtest)
endif()
quantcheck_install_programs(runtime lib/quantcheck ${QUANTCHECK_PORTABLE_TARGETS})
install(DIRECTORY kernels-under-test/adapters/python DESTINATION lib/quantcheck COMPONENT runtime
  PATTERN CMakeLists.txt EXCLUDE PATTERN __pycache__ EXCLUDE PATTERN ".*" EXCLUDE)
install(DIRECTORY golden/bugs golden/expected docs/examples DESTINATION share/quantcheck
  COMPONENT runtime PATTERN __pycache__ EXCLUDE)
install(DIRECTORY kernels-under-test/api/quantcheck suites/tools/gtest/quantcheck
  DESTINATION include COMPONENT runtime)
install(DIRECTORY suites/tools/export/kernel_harness DESTINATION share/quantcheck/export
  COMPONENT runtime PATTERN __pycache__ EXCLUDE)
install(FILES kernels-under-test/api/quantcheck/plugin.h DESTINATION share/quantcheck/export
  COMPONENT runtime)
install(FILES LICENSE DESTINATION share/doc/quantcheck RENAME copyright COMPONENT runtime)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(quantcheck-config-version.cmake COMPATIBILITY SameMajorVersion)
set_target_properties(quantcheck-api PROPERTIES EXPORT_NAME api)
set_target_properties(quantcheck-gtest-api PROPERTIES EXPORT_NAME gtest)
install(TARGETS quantcheck-api quantcheck-gtest-api
  EXPORT quantcheck-targets COMPONENT runtime INCLUDES DESTINATION include)
install(EXPORT quantcheck-targets NAMESPACE quantcheck:: DESTINATION ${package} COMPONENT runtime)
install(FILES ci/cmake/quantcheck-config.cmake ${PROJECT_BINARY_DIR}/quantcheck-config-version.cmake
  ci/ctest/AddTests.cmake DESTINATION ${package} COMPONENT runtime)
install(PROGRAMS ci/ctest/run-entry DESTINATION lib/quantcheck COMPONENT runtime)

quantcheck_install_programs(plugins lib/quantcheck ${QUANTCHECK_OPTIONAL_TARGETS})
if(TARGET plugin-ggml)
  # ci/setup puts it in the source tree, which INSTALL_RPATH_USE_LINK_PATH leaves out.
  cmake_path(GET GGML_LIBRARY PARENT_PATH folder)
  set_property(TARGET plugin-ggml APPEND PROPERTY INSTALL_RPATH ${folder})
endif()

install(FILES ${PROJECT_BINARY_DIR}/${tests}/CTestTestfile.cmake ci/ctest/Categories.cmake
  ci/ctest/test_categories.yaml DESTINATION ${tests} COMPONENT tests)
if(QUANTCHECK_ROCM)
  quantcheck_install_programs(tests ${tests} quantcheck-resource-spec)
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()
set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
# Only `runtime`: ctest writes beside its tests, and the rest links libraries that Debian lacks.
set(CPACK_COMPONENTS_ALL runtime)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME quantcheck)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, libllvm22, python3, python3-numpy")
set(CPACK_PACKAGE_CONTACT "The quantcheck maintainers" CACHE STRING "The Debian package's maintainer")
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "\
quantcheck writes real checkpoints, runs a loader and its kernels on them, and
holds every output element against a float64 reference and an error bound.")
set(CPACK_STRIP_FILES ON)
include(CPack)
