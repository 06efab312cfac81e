cmake_minimum_required(VERSION 3.25)
project(ByT5 LANGUAGES CXX)

find_package(Reprise CONFIG REQUIRED)
reprise_add_plugin(byt5 byt5.cpp)
