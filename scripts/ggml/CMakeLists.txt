# ggml alone, out of the llama.cpp tree in LLAMA_SOURCE, which cannot build it on its own.
cmake_minimum_required(VERSION 3.25)
project(reprise_ggml C CXX)

set(CMAKE_BUILD_TYPE Release CACHE STRING "")
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "")
if(APPLE)
  set(CMAKE_INSTALL_RPATH @loader_path)
else()
  set(CMAKE_INSTALL_RPATH $ORIGIN)
endif()

# Packages carry these libraries to other machines.
option(GGML_NATIVE "" OFF)
option(GGML_OPENMP "" OFF)
option(GGML_BLAS "" OFF)
option(GGML_ALL_WARNINGS "" OFF)
# Its objects would push the program's out of the cache.
option(GGML_CCACHE "" OFF)

# As llama.cpp has it; ggml's own default is off.
option(GGML_CUDA_GRAPHS "" ON)
# A model runs on one card, with keys and values of one of these types.
option(GGML_CUDA_NCCL "" OFF)
set(GGML_CUDA_FA_QUANTS f16-f16,q8_0-q8_0,q8_0-q4_0,q4_0-q4_0 CACHE STRING "")
# Drivers before 550 cannot read the default.
set(GGML_CUDA_COMPRESSION_MODE speed CACHE STRING "")

add_subdirectory(${LLAMA_SOURCE}/ggml ggml)
if(GGML_VULKAN)
  set_source_files_properties(${LLAMA_SOURCE}/ggml/src/ggml-vulkan/ggml-vulkan.cpp
    TARGET_DIRECTORY ggml-vulkan
    PROPERTIES COMPILE_OPTIONS "-include;${PROJECT_SOURCE_DIR}/layer_settings.hpp")
endif()
install(FILES ${LLAMA_SOURCE}/LICENSE DESTINATION share/licenses/ggml)
