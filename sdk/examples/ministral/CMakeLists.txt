cmake_minimum_required(VERSION 3.25)
project(Ministral LANGUAGES CXX)

find_package(Reprise CONFIG REQUIRED)
reprise_add_plugin(ministral ministral.cpp)
