cmake_minimum_required(VERSION 3.25)
project(Bf16 LANGUAGES CXX)

find_package(Reprise CONFIG REQUIRED)
reprise_add_plugin(bf16 bf16.cpp)
