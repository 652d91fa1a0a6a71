# Builds only what Reame loads of llama.cpp, and optimises only what it spends time in.
#
# llama-cpp-python's build includes this file when pip runs with
#   SKBUILD_CMAKE_DEFINE=CMAKE_PROJECT_llama_cpp_INCLUDE=/path/to/llama.cmake
# The names below are those of the version that pyproject.toml pins. A source that is not named,
# such as a kernel, a quantizer or the tokenizer, is optimised as its makers chose.

# llama-cpp-python forces some of these on in the cache, where no -D can turn them off. A plain
# variable hides the cached one.
set(LLAMA_BUILD_COMMON OFF)
set(LLAVA_BUILD OFF)
set(GGML_METAL OFF)
set(LLAMA_ALL_WARNINGS OFF)
set(GGML_ALL_WARNINGS OFF)

# Compiles the sources whose names match without optimisation, in batches that share the parsing of
# headers.
function(compile_unoptimised objects)
  cmake_parse_arguments(arg "" "FROM;BATCH_SIZE" NAMES ${ARGN})
  get_target_property(directory ${arg_FROM} SOURCE_DIR)
  get_target_property(kept ${arg_FROM} SOURCES)
  list(JOIN arg_NAMES "|" names)
  set(moved ${kept})
  list(FILTER moved INCLUDE REGEX "^(${names})\\.cpp$")
  list(REMOVE_ITEM kept ${moved})
  list(TRANSFORM moved PREPEND ${directory}/ REGEX "^[^/]")

  add_library(${objects} OBJECT ${moved})
  foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS)
    set_property(TARGET ${objects} PROPERTY ${property} $<TARGET_PROPERTY:${arg_FROM},${property}>)
  endforeach()
  target_compile_options(${objects} PRIVATE -O0)
  set_target_properties(${objects} PROPERTIES
    CXX_STANDARD 17 POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${arg_BATCH_SIZE})
  set_property(TARGET ${arg_FROM} PROPERTY SOURCES ${kept})
  # The linker keeps the first copy of a template, such as the tokenizer's std::regex. Objects that
  # are given as libraries come last, so that copy is an optimised one.
  target_link_libraries(${arg_FROM} PRIVATE $<TARGET_OBJECTS:${objects}>)
endfunction()

function(trim_llama_cpp)
  set_target_properties(vendor-hash PROPERTIES EXCLUDE_FROM_ALL ON)

  # Reame neither trains nor splits a model among GPUs, and has its own templates and samplers.
  compile_unoptimised(ggml-unused FROM ggml-base BATCH_SIZE 2 NAMES ggml-opt ggml-backend-meta)
  compile_unoptimised(llama-unused FROM llama BATCH_SIZE 5
    NAMES llama-adapter llama-chat llama-grammar llama-model-saver llama-sampler)
  # Tables, and code that only passes the work on.
  compile_unoptimised(llama-setup FROM llama BATCH_SIZE 4
    NAMES llama llama-arch llama-quant unicode-data)
  # These only describe graphs, which ggml computes. In larger batches, their names would clash.
  compile_unoptimised(llama-architectures FROM llama BATCH_SIZE 16 NAMES ".*/src/models/[^/]*")

  # The kinds of KV cache stay optimised, but are small beside their headers, so they share a batch.
  get_target_property(directory llama SOURCE_DIR)
  get_target_property(caches llama SOURCES)
  list(FILTER caches INCLUDE REGEX "^llama-(kv-cache-|memory|moe-cache)")
  list(TRANSFORM caches PREPEND ${directory}/)
  set_source_files_properties(${caches} TARGET_DIRECTORY llama
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION OFF)
endfunction()

# The libraries are not defined yet.
cmake_language(DEFER CALL trim_llama_cpp)
