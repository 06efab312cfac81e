cmake_minimum_required(VERSION 3.25)
project(Reference LANGUAGES CXX)

find_package(Reprise CONFIG REQUIRED)
reprise_add_plugin(reference backend.cpp head_codec.cpp reference.cpp)
# Without optimisation, a real model takes seconds for each token.
target_compile_options(reference_plugin PRIVATE -O2)
