# CMake's toolchain file for the folder that toolchain.py fills, and copies it into.
set(toolchain ${CMAKE_CURRENT_LIST_DIR})
set(machine ${CMAKE_HOST_SYSTEM_PROCESSOR})

set(CMAKE_C_COMPILER ${toolchain}/bin/${machine}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${toolchain}/bin/${machine}-conda-linux-gnu-g++)
# The second is where Debian's packages are unpacked.
set(CMAKE_PREFIX_PATH ${toolchain} ${toolchain}/lib/${machine}-linux-gnu/cmake)
# The machine's own would bring the machine's own glibc and C++ runtime.
set(CMAKE_DISABLE_FIND_PACKAGE_ggml ON)

# The libraries are linked against the old C++ runtime, though some run with a newer one.
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-lpthread -L\"${toolchain}/baseline\" \
-Wl,--as-needed,--allow-shlib-undefined,--exclude-libs=libstdc++.a")
endforeach()
