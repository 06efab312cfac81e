cmake_minimum_required(VERSION 3.25)
project(Square LANGUAGES CXX)

find_package(Reprise CONFIG REQUIRED)
reprise_add_plugin(square square.cpp)
