# Builds nucleo's C core. pip runs this; tests/nucleo builds on it with sanitizers and for ARM.
cmake_minimum_required(VERSION 3.18)
project(nucleo C)

set(core ${CMAKE_CURRENT_LIST_DIR}/workers/reame_workers/backends/nucleo/core)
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

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mfma -mf16c)
  add_kernels(avx2 ${avx2})
  if(NUCLEO_EMULATE_AVX512)
    add_kernels(avx512 ${avx2} -Wno-psabi)
    target_compile_definitions(nucleo_core PRIVATE NUCLEO_EMULATE_AVX512)
    target_include_directories(nucleo_core SYSTEM PRIVATE tests/nucleo)
  else()
    add_kernels(avx512 ${avx2} -mavx512f -mavx512bw -mavx512vnni)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_kernels(neon -march=armv8.2-a+dotprod)
endif()

set_target_properties(nucleo_core PROPERTIES
  C_STANDARD 11 C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
# A compiler that fused a multiplication with an addition in one place and not in another would
# break batch invariance.
target_compile_options(nucleo_core PUBLIC -ffp-contract=off -Wall -Wextra -Wshadow -Wconversion)
target_include_directories(nucleo_core PUBLIC ${core})
target_link_libraries(nucleo_core PUBLIC Threads::Threads m)

if(NUCLEO_CHECK)
  foreach(program check golden)
    add_executable(${program} tests/nucleo/${program}.c)
    target_link_libraries(${program} nucleo_core)
  endforeach()
else()
  add_library(nucleo MODULE)
  target_link_libraries(nucleo PRIVATE nucleo_core)
  install(TARGETS nucleo DESTINATION reame_workers/backends/nucleo)
endif()
