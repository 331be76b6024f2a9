# Nothing here has the project's root on its include path, so nothing here can include a reference.
add_library(quantcheck-api INTERFACE)
add_library(quantcheck::api ALIAS quantcheck-api)
target_include_directories(quantcheck-api INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/api>)
# Where an install has the headers.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/api/quantcheck ${PROJECT_BINARY_DIR}/include/quantcheck SYMBOLIC)

add_subdirectory(runtime)
add_subdirectory(builtin)
add_subdirectory(interpreter)

file(GLOB adapters CONFIGURE_DEPENDS adapters/*/CMakeLists.txt)
foreach(adapter IN LISTS adapters)
  cmake_path(GET adapter PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
