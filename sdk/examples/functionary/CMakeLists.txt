cmake_minimum_required(VERSION 3.25)
project(Functionary LANGUAGES CXX)

find_package(Reprise CONFIG REQUIRED)
reprise_add_plugin(functionary functionary.cpp)
