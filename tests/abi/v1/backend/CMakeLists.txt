cmake_minimum_required(VERSION 3.25)
project(Counter LANGUAGES CXX)

find_package(Reprise CONFIG REQUIRED)
reprise_add_plugin(counter counter.cpp)
