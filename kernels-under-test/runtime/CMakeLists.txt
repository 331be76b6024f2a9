add_library(quantcheck-runtime-host STATIC
  device_buffer.cpp
  host/hip_runtime.cpp
  host/scheduler.cpp)
target_include_directories(quantcheck-runtime-host PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(quantcheck-runtime-host PRIVATE Boost::context ${CMAKE_DL_LIBS})
# Kernels read one buffer through pointers of several types, as GPU compilers allow.
target_compile_options(quantcheck-runtime-host PUBLIC -fno-strict-aliasing)
