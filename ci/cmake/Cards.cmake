# The back ends for real cards. docs/hardware.md describes the options.

option(QUANTCHECK_ROCM "Build the plug-ins for AMD cards" OFF)
option(QUANTCHECK_CUDA "Build the plug-ins for NVIDIA cards" OFF)
option(QUANTCHECK_CARD_HOOKS "Build those plug-ins with the known bugs too" ON)
set(QUANTCHECK_BARE_CLANG "" CACHE STRING
  "A Clang with which to compile for AMD cards when there is no ROCm install")

# For each back end in this list there are:
#   quantcheck-<backend>-library    its runtime library
#   QUANTCHECK_<BACKEND>_TARGETS    the architectures
#   QUANTCHECK_<BACKEND>_COMMAND    the compiler and its flags, unless CMake's HIP language is used
set(QUANTCHECK_CARD_BACKENDS "")

# These also label the ctest entries, with or without the back end.
set(QUANTCHECK_ROCM_TARGETS gfx1100 gfx1201 gfx942 gfx950)
foreach(variable CMAKE_HIP_ARCHITECTURES AMDGPU_TARGETS GPU_TARGETS)
  if(${variable})
    set(QUANTCHECK_ROCM_TARGETS ${${variable}})
  endif()
endforeach()

if(QUANTCHECK_ROCM)
  list(APPEND QUANTCHECK_CARD_BACKENDS rocm)
  set(QUANTCHECK_HIP_FLAGS -ffp-contract=off -fno-strict-aliasing)

  if(QUANTCHECK_BARE_CLANG)
    find_program(clang ${QUANTCHECK_BARE_CLANG} NO_CACHE REQUIRED)
    list(TRANSFORM QUANTCHECK_ROCM_TARGETS PREPEND --offload-arch= OUTPUT_VARIABLE architectures)
    set(QUANTCHECK_ROCM_COMMAND ${clang} -x hip ${architectures} -nogpuinc -nogpulib
      -fhip-new-launch-api -DQUANTCHECK_BARE_CLANG ${QUANTCHECK_HIP_FLAGS} -fPIC -fvisibility=hidden
      # Clang's wrappers of the standard headers need __device__ to be defined already.
      -include ${PROJECT_SOURCE_DIR}/kernels-under-test/runtime/rocm/intrinsics.hpp)
  else()
    set(CMAKE_HIP_ARCHITECTURES ${QUANTCHECK_ROCM_TARGETS})
    set(CMAKE_HIP_STANDARD 20)
    set(CMAKE_HIP_VISIBILITY_PRESET hidden)
    enable_language(HIP)
  endif()

  set(roots ${CMAKE_HIP_COMPILER_ROCM_ROOT} $ENV{ROCM_PATH} /opt/rocm)
  find_path(QUANTCHECK_HIP_INCLUDE hip/hip_runtime_api.h HINTS ${roots} PATH_SUFFIXES include REQUIRED)
  find_library(QUANTCHECK_HIP_LIBRARY amdhip64 HINTS ${roots} PATH_SUFFIXES lib REQUIRED)
  add_library(quantcheck-rocm-library INTERFACE IMPORTED)
  target_include_directories(quantcheck-rocm-library INTERFACE ${QUANTCHECK_HIP_INCLUDE})
  target_compile_definitions(quantcheck-rocm-library INTERFACE __HIP_PLATFORM_AMD__)
  target_link_libraries(quantcheck-rocm-library INTERFACE ${QUANTCHECK_HIP_LIBRARY})
endif()

if(QUANTCHECK_CUDA)
  list(APPEND QUANTCHECK_CARD_BACKENDS cuda)
  set(QUANTCHECK_CUDA_TARGETS 90)
  if(CMAKE_CUDA_ARCHITECTURES)
    set(QUANTCHECK_CUDA_TARGETS ${CMAKE_CUDA_ARCHITECTURES})
  endif()
  find_package(Threads REQUIRED)
  find_package(CUDAToolkit 12 REQUIRED)
  # Not CMake's CUDA language, which has no C++20 in Debian 12's version.
  set(QUANTCHECK_CUDA_COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -x cu -ccbin ${CMAKE_CXX_COMPILER}
    --expt-relaxed-constexpr --fmad=false -lineinfo
    # nvcc cannot evaluate the format checks of fmt 9, whose own switch for it breaks g++ 12.
    -DFMT_CONSTEVAL= -DFMT_USE_CONSTEXPR=1
    -Xcompiler=-fPIC,-fvisibility=hidden,-ffp-contract=off,-fno-strict-aliasing)
  foreach(number IN LISTS QUANTCHECK_CUDA_TARGETS)
    if(NOT number MATCHES "^[0-9]+[a-z]?$")
      message(FATAL_ERROR "CMAKE_CUDA_ARCHITECTURES must be numbers such as 90, not '${number}'")
    endif()
    list(APPEND QUANTCHECK_CUDA_COMMAND -gencode=arch=compute_${number},code=sm_${number}
      -gencode=arch=compute_${number},code=compute_${number})
  endforeach()
  add_library(quantcheck-cuda-library INTERFACE IMPORTED)
  target_link_libraries(quantcheck-cuda-library INTERFACE CUDA::cudart_static)
endif()

# Clang reads a file once for the host and once for each architecture, and the standard headers take
# most of that time. quantcheck_precompile_for_amd(VARIABLE FOLDER COMMAND) precompiles them for each
# of those passes, and lists the results. Given the folder, a pass finds its own.
function(quantcheck_precompile_for_amd variable folder command)
  file(MAKE_DIRECTORY ${folder})
  set(results "")
  foreach(pass host ${QUANTCHECK_ROCM_TARGETS})
    # Only the host's pass lists the headers that it read, so the others follow it.
    set(only --offload-device-only --no-offload-arch=all --offload-arch=${pass})
    set(inputs DEPENDS ${folder}/host)
    if(pass STREQUAL "host")
      set(only --offload-host-only -MD -MF ${folder}-host.d)
      set(inputs DEPFILE ${folder}-host.d)
    endif()
    add_custom_command(OUTPUT ${folder}/${pass} ${inputs}
      COMMAND "${command}" ${only} -S -Xclang -emit-pch -fpch-instantiate-templates
        ${PROJECT_SOURCE_DIR}/ci/cmake/kernel_headers.hpp -o ${folder}/${pass}
      COMMENT "Precompiling headers for ${pass}" COMMAND_EXPAND_LISTS VERBATIM)
    list(APPEND results ${folder}/${pass})
  endforeach()
  set(${variable} ${results} PARENT_SCOPE)
endfunction()

# quantcheck_add_card_plugin(NAME BACKEND DIRECTORY KERNEL...) is quantcheck_add_plugin for a card.
function(quantcheck_add_card_plugin name backend directory)
  string(TOUPPER ${backend} BACKEND)
  quantcheck_add_plugin(${name} ${directory})
  set(target plugin-${name})
  target_link_libraries(${target} PRIVATE quantcheck-runtime-${backend})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:HIP>:${QUANTCHECK_HIP_FLAGS}>")

  # A system folder named with -I would come before the C++ library's own headers.
  set(includes "$<FILTER:$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>,EXCLUDE,^/usr/include$>")
  set(definitions "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")
  set(command ${QUANTCHECK_${BACKEND}_COMMAND} -std=c++20 -O2
    "-I$<JOIN:${includes},;-I>" "-D$<JOIN:${definitions},;-D>")
  set(objects ${PROJECT_BINARY_DIR}/card-objects/${name})
  set(precompiled "")
  list(LENGTH ARGN kernel_count)
  if(backend STREQUAL "rocm" AND QUANTCHECK_BARE_CLANG AND kernel_count GREATER 1)
    quantcheck_precompile_for_amd(precompiled ${objects}/headers "${command}")
    list(APPEND command -Xclang -include-pch -Xclang ${objects}/headers)
  endif()

  foreach(kernel IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH kernel OUTPUT_VARIABLE source)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE shown)
    set(stem ${objects}/${shown})
    if(QUANTCHECK_${BACKEND}_COMMAND)
      cmake_path(GET stem PARENT_PATH folder)
      file(MAKE_DIRECTORY ${folder})
      add_custom_command(OUTPUT ${stem}.o DEPENDS ${source} ${precompiled} DEPFILE ${stem}.d
        COMMAND "${command}" -MD -MF ${stem}.d -c ${source} -o ${stem}.o
        COMMENT "Building ${shown} for ${name}" COMMAND_EXPAND_LISTS VERBATIM)
      target_sources(${target} PRIVATE ${stem}.o)
    else()
      # A file has one language in a folder, and for `host` this one's is C++.
      file(CONFIGURE OUTPUT ${stem} CONTENT "#include \"${source}\"\n")
      set_source_files_properties(${stem} PROPERTIES LANGUAGE HIP)
      target_sources(${target} PRIVATE ${stem})
    endif()
  endforeach()
endfunction()
