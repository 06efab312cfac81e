cmake_minimum_required(VERSION 3.25)
project(Deepest LANGUAGES C)

find_package(Reprise CONFIG REQUIRED)
reprise_add_plugin(deepest deepest.c)
