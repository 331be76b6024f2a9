# The headers alone, for code that launches nothing and so serves every back end.
add_library(quantcheck-runtime-headers INTERFACE)
target_include_directories(quantcheck-runtime-headers INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/..)
# Kernels read one buffer through pointers of several types, as GPU compilers allow.
target_compile_options(quantcheck-runtime-headers INTERFACE -fno-strict-aliasing)

add_library(quantcheck-runtime-host STATIC
  device_buffer.cpp
  host/hip_runtime.cpp
  host/instrumentation.cpp
  host/race_check.cpp
  host/scheduler.cpp)
target_link_libraries(quantcheck-runtime-host
  PUBLIC quantcheck-runtime-headers
  PRIVATE Boost::context ${CMAKE_DL_LIBS})
# The emulator's checks (host/instrumentation.hpp), which cannot be combined with a sanitizer.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  target_compile_options(quantcheck-runtime-host INTERFACE
    -fsanitize=thread,bounds,shift-exponent -fno-sanitize-recover=bounds,shift-exponent)
endif()

foreach(backend IN LISTS QUANTCHECK_CARD_BACKENDS)
  string(TOUPPER ${backend} BACKEND)
  list(JOIN QUANTCHECK_${BACKEND}_TARGETS " " targets)
  add_library(quantcheck-runtime-${backend} STATIC gpu.cpp device_buffer.cpp ${backend}/device.cpp)
  target_link_libraries(quantcheck-runtime-${backend}
    PUBLIC quantcheck-runtime-headers quantcheck-${backend}-library)
  target_compile_definitions(quantcheck-runtime-${backend}
    PUBLIC QUANTCHECK_${BACKEND}
    PRIVATE QUANTCHECK_GPU_TARGETS="${targets}")
endforeach()
