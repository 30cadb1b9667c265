! Fortran's array descriptors under zero-copy: local, in a `declare target' variable, and private.
module grid
  implicit none
  integer, allocatable :: cells(:)
  !$omp declare target(cells)
contains
  integer function last_cell()
    !$omp declare target
    last_cell = cells(ubound(cells, 1))
  end function
end module

program descriptors
  use, intrinsic :: iso_c_binding, only: c_intptr_t
  use grid
  use omp_lib
  implicit none
  type :: holder
    integer, pointer :: values(:)
  end type
  integer, allocatable, target :: local(:)
  type(holder) :: held
  integer :: device, got, sharing
  integer(c_intptr_t) :: seen

  if (omp_get_num_devices() == 0) then
    print '(a)', 'no device'
    stop
  end if
  sharing = 0
  do device = 0, omp_get_num_devices() - 1
    allocate (cells(3:9), local(-2:2))
    cells = 40 + device
    local = 1
    !$omp target enter data device(device) map(always, to: cells)
    !$omp target device(device) map(tofrom: local) map(from: seen)
    if (.not. omp_is_initial_device()) local(lbound(local, 1)) = last_cell()
    seen = loc(local)
    !$omp end target
    !$omp target exit data device(device) map(delete: cells)
    call check(local(-2) == 40 + device)
    if (seen == loc(local)) sharing = sharing + 1

    held%values => local
    !$omp target device(device) map(tofrom: held%values)
    held%values(2) = 5
    !$omp end target
    call check(local(2) == 5 .and. held%values(2) == 5)

#if __GNUC__ >= 13
    !$omp target device(device) firstprivate(local) map(from: got)
    local(0) = 9
    got = local(0) + local(2)
    !$omp end target
    call check(got == 14 .and. local(0) == 1)
#endif
    deallocate (cells, local)
  end do

  got = omp_get_num_devices()
  if (sharing == 0) then
    print '(a)', 'copies'
  else if (sharing == got) then
    print '(a)', 'zero-copy'
  else
    print '(a, i0, a, i0)', 'zero-copy on ', sharing, ' of ', got
  end if
contains
  subroutine check(condition)
    logical, intent(in) :: condition
    if (.not. condition) error stop 'failed: a check'
  end subroutine
end program
