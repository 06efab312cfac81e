cmake_minimum_required(VERSION 3.25)
project(S3Fifo LANGUAGES CXX)

find_package(Reprise CONFIG REQUIRED)
reprise_add_plugin(s3fifo s3fifo.cpp)
