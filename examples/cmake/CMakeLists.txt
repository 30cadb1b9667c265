cmake_minimum_required(VERSION 3.18)
project(gompx_example LANGUAGES C Fortran)

find_package(gompx REQUIRED)
enable_testing()

add_executable(saxpy saxpy.c)
target_link_libraries(saxpy PRIVATE gompx::openmp gompx::companion)
gompx_add_test(NAME saxpy COMMAND saxpy 1000)

add_executable(dot dot.f90)
target_link_libraries(dot PRIVATE gompx::openacc)
gompx_add_test(NAME dot COMMAND dot)
