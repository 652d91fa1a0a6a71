# Builds nucleo's C core. pip runs this; tests/nucleo builds on it with sanitizers and for ARM.
cmake_minimum_required(VERSION 3.18)
project(nucleo C)

set(core ${CMAKE_CURRENT_LIST_DIR}/workers/reame_workers/backends/nucleo/core)
include(CheckCCompilerFlag)
find_package(Threads REQUIRED)

add_library(nucleo_core OBJECT)
foreach(name attention compute convolution decoder dispatch encoder experts kernels_reference norm
             projection rope thread_pool tiles)
  target_sources(nucleo_core PRIVATE ${core}/${name}.c)
endforeach()

# Only these files use newer instructions, and only after dispatch.c has asked the CPU.
function(add_kernels name)
  target_sources(nucleo_core PRIVATE ${core}/kernels_${name}.c)
  set_source_files_properties(${core}/kernels_${name}.c PROPERTIES COMPILE_OPTIONS "${ARGN}")
endfunction()

# A family that older compilers do not know is left out with them.
function(add_newer_kernels name flag)
  string(TOUPPER NUCLEO_WITH_${name} known)
  check_c_compiler_flag(${flag} ${known})
  if(${known})
    add_kernels(${name} ${ARGN})
    target_compile_definitions(nucleo_core PRIVATE ${known})
  endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avxvnni -mavxvnni)
  set(avx512bw -mavx512f -mavx512bw)
  set(avx512 ${avx512bw} -mavx512vnni)
  if(NUCLEO_EMULATE_X86)
    foreach(flags avxvnni avx512bw avx512)
      set(${flags} -Wno-psabi -include ${CMAKE_CURRENT_LIST_DIR}/tests/nucleo/emulated_x86.h)
    endforeach()
    target_compile_definitions(nucleo_core PRIVATE NUCLEO_EMULATE_X86)
  endif()
  add_kernels(avx2 ${avx2})
  add_newer_kernels(avxvnni -mavxvnni ${avx2} ${avxvnni})
  add_kernels(avx512bw ${avx2} ${avx512bw})
  add_kernels(avx512 ${avx2} ${avx512})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # GCC's early scheduling moves so many loads ahead that the sums are spilled.
  set(in_order $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
  add_kernels(neon -march=armv8.2-a+dotprod ${in_order})
  set(i8mm -march=armv8.2-a+dotprod+i8mm)
  add_newer_kernels(i8mm ${i8mm} ${i8mm} ${in_order})
endif()

set_target_properties(nucleo_core PROPERTIES
  C_STANDARD 11 C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
# A compiler that fused a multiplication with an addition in one place and not in another would
# break batch invariance.
target_compile_options(nucleo_core PUBLIC -ffp-contract=off -Wall -Wextra -Wshadow -Wconversion)
target_include_directories(nucleo_core PUBLIC ${core})
target_link_libraries(nucleo_core PUBLIC Threads::Threads m)

if(NUCLEO_CHECK)
  target_compile_definitions(nucleo_core PUBLIC NUCLEO_CHECK)
  foreach(program check golden)
    add_executable(${program} tests/nucleo/${program}.c)
    target_link_libraries(${program} nucleo_core)
  endforeach()
else()
  add_library(nucleo MODULE)
  target_link_libraries(nucleo PRIVATE nucleo_core)
  install(TARGETS nucleo DESTINATION reame_workers/backends/nucleo)
endif()
