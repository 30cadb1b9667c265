! gompx's additions to OpenMP, for Fortran. Compile this file with your program, since module
! files differ between GCC releases. gompx.h documents each name, and how to link.
!
! The two allocators are for releases whose omp_lib lacks them. Where it has them, take each name
! from one module only: `use gompx, only: ...`, or use this module instead of omp_lib.
module gompx
  use, intrinsic :: iso_c_binding, only: c_int, c_intptr_t, c_ptr, c_size_t
  implicit none
  private :: c_int, c_intptr_t, c_ptr, c_size_t

  integer(c_intptr_t), parameter :: ompx_gnu_pinned_mem_alloc = 200
  integer(c_intptr_t), parameter :: ompx_gnu_managed_mem_alloc = 201
  integer(c_intptr_t), parameter :: ompx_gnu_managed_mem_space = 200

  enum, bind(c)
    enumerator :: gompx_memory_other, gompx_memory_pinned, gompx_memory_managed, gompx_memory_device
  end enum

  interface
    integer(c_int) function gompx_get_memory_kind(address) bind(c)
      import
      type(c_ptr), value :: address
    end function

    integer(c_int) function gompx_prefetch(start, size, device) bind(c)
      import
      type(c_ptr), value :: start
      integer(c_size_t), value :: size
      integer(c_int), value :: device
    end function

    integer(c_int) function gompx_prefer_location(start, size, device) bind(c)
      import
      type(c_ptr), value :: start
      integer(c_size_t), value :: size
      integer(c_int), value :: device
    end function

    integer(c_int) function gompx_set_read_mostly(start, size, on) bind(c)
      import
      type(c_ptr), value :: start
      integer(c_size_t), value :: size
      integer(c_int), value :: on
    end function

    integer(c_int) function gompx_set_coarse_grained(start, size, on) bind(c)
      import
      type(c_ptr), value :: start
      integer(c_size_t), value :: size
      integer(c_int), value :: on
    end function

    subroutine gompx_trim() bind(c)
    end subroutine
  end interface
end module
