! The mistakes of mistakes.c in Fortran, with comments of the same form.

module on_either_side
  use iso_c_binding
  implicit none
  real(8) :: factor = 1
  !$omp declare target(factor)
  !$acc declare copyin(factor)
contains
  real(8) function scaled(value)
    !$omp declare target
    !$acc routine seq
    real(8), value :: value
    scaled = factor * value ! declared: warning stale-data an old value of 'factor'
  end function

  real(8) function element(address, i)
    !$omp declare target
    !$acc routine seq
    integer(c_intptr_t), value :: address
    !gcc$ attributes noinline :: element
    integer, value :: i
    real(8), pointer :: value
    call c_f_pointer(transfer(address + 8 * (i - 1), c_null_ptr), value)
    element = 2 * value ! unmapped: error not-mapped reads 'x(
  end function
end module

program mistakes
  use on_either_side
  use omp_lib
  implicit none
  interface
    type(c_ptr) function c_realloc(block, size) bind(c, name='realloc')
      import
      type(c_ptr), value :: block
      integer(c_size_t), value :: size
    end function
    type(c_ptr) function acc_malloc(size) bind(c)
      import
      integer(c_size_t), value :: size
    end function
  end interface
  type vector
    real(8), pointer :: values(:)
  end type
  integer, parameter :: n = 200
  real(8), allocatable, target, save :: x(:), y(:)
  character(32) :: name
  integer :: first

  allocate(x(n), y(n), source=1d0)
  ! Some cases end before their own kernel.
  !$omp target teams distribute parallel do
  !$acc parallel loop
  do first = 1, n
    y(first) = 1
  end do
  call get_command_argument(1, name)
  select case (name)
  case ('missing_update_to'); call missing_update_to()
  case ('missing_update_from'); call missing_update_from()
  case ('to_for_tofrom'); call to_for_tofrom()
  case ('from_for_tofrom'); call from_for_tofrom()
  case ('alloc_for_to'); call alloc_for_to()
  case ('partial_from'); call partial_from()
  case ('short_section'); call short_section()
  case ('short_asynchronous'); call short_asynchronous()
  case ('already_present'); call already_present()
  case ('late_update'); call late_update()
  case ('unmapped'); call unmapped()
  case ('shallow_copy'); call shallow_copy()
  case ('declared'); call declared()
  case ('extended'); call extended()
  case ('missing_reduction'); call missing_reduction()
  case ('missing_private'); call missing_private()
  case ('in_place'); call in_place()
  case ('missing_wait'); call missing_wait()
  case ('early_update'); call early_update()
  case ('freed_while_mapped'); call freed_while_mapped()
  case ('host_access'); call host_access()
  case ('host_overrun'); call host_overrun()
  case default; stop 2
  end select

contains
  subroutine missing_update_to()
    integer :: i
    !$omp target data map(to: x)
    !$acc data copyin(x)
    x(7) = 2
    !$omp target teams distribute parallel do map(from: y)
    !$acc parallel loop copyout(y)
    do i = 1, n
      y(i) = x(i) ! missing_update_to: warning stale-data an old value of 'x(7)'
    end do
    !$omp end target data
    !$acc end data
  end subroutine

  subroutine missing_update_from()
    integer :: i
    !$omp target enter data map(to: y)
    !$acc enter data copyin(y)
    !$omp target teams distribute parallel do ! omp missing_update_from: warning lost-result 'y' are never copied back
    !$acc parallel loop present(y) ! acc missing_update_from: warning lost-result 'y' are never copied back
    do i = 1, n
      y(i) = 2
    end do
  end subroutine

  subroutine to_for_tofrom()
    integer :: i
    !$omp target teams distribute parallel do map(to: x, y) ! omp to_for_tofrom: warning lost-result 'y' are thrown away
    !$acc parallel loop copyin(x, y) ! acc to_for_tofrom: warning lost-result 'y' are thrown away
    do i = 1, n
      y(i) = y(i) + x(i)
    end do
  end subroutine

  subroutine from_for_tofrom()
    integer :: i
    !$omp target teams distribute parallel do map(to: x) map(from: y)
    !$acc parallel loop copyin(x) copyout(y)
    do i = 1, n
      y(i) = y(i) + x(i) ! from_for_tofrom: error uninitialised-use uses 'y(
    end do
  end subroutine

  subroutine alloc_for_to()
    integer :: i
    !$omp target teams distribute parallel do map(alloc: x)
    !$acc parallel loop create(x)
    do i = 1, n
      y(i) = y(i) + x(i) ! alloc_for_to: error uninitialised-use uses 'x(
    end do
  end subroutine

  subroutine partial_from()
    integer :: i
    !$omp target teams distribute parallel do map(from: y) ! omp partial_from: warning uninitialised-copy 'y(200)' is copied
    !$acc parallel loop copyout(y) ! acc partial_from: warning uninitialised-copy 'y(200)' is copied
    do i = 1, n - 1
      y(i) = 2
    end do
  end subroutine

  subroutine short_section()
    integer :: i
    !$omp target teams distribute parallel do map(to: x(1:n - 1))
    !$acc parallel loop copyin(x(1:n - 1))
    do i = 1, n
      y(i) = y(i) + x(i) ! short_section: error out-of-bounds reads 'x(200)', past the end
    end do
  end subroutine

  subroutine short_asynchronous()
    integer :: i
    !$omp target teams distribute parallel do map(to: x(1:n - 1)) nowait
    !$acc parallel loop copyin(x(1:n - 1)) async
    do i = 1, n
      y(i) = y(i) + x(i) ! short_asynchronous: error out-of-bounds reads 'x(200)', past the end
    end do
    !$omp taskwait
    !$acc wait
  end subroutine

  subroutine already_present()
    integer :: i
    !$omp target enter data map(to: y)
    !$acc enter data copyin(y)
    !$omp target teams distribute parallel do map(tofrom: y) ! omp already_present: warning lost-result copies nothing back here
    !$acc parallel loop copy(y) ! acc already_present: warning lost-result copies nothing back here
    do i = 1, n
      y(i) = 2
    end do
  end subroutine

  subroutine late_update()
    !$omp target update from(y) ! omp late_update: warning ignored-update does nothing for 'y(1:200)'
    !$acc update self(y) ! acc late_update: error map-conflict 'y(1:200)'
  end subroutine

  subroutine unmapped()
    integer :: i
    integer(c_intptr_t) :: address
    address = transfer(c_loc(x), address)
    !$omp target teams distribute parallel do firstprivate(address)
    !$acc parallel loop firstprivate(address)
    do i = 1, n
      y(i) = element(address, i)
    end do
  end subroutine

  subroutine shallow_copy()
    integer :: i
    type(vector) :: v
    v%values => x
    !$omp target enter data map(to: v)
    !$acc enter data copyin(v)
    !$omp target teams distribute parallel do map(to: v)
    !$acc parallel loop present(v)
    do i = 1, n
      y(i) = v%values(i) ! shallow_copy: error not-mapped 'v' is mapped, but a pointer in it
    end do
  end subroutine

  subroutine declared()
    integer :: i
    factor = 2
    !$omp target teams distribute parallel do
    !$acc parallel loop
    do i = 1, n
      y(i) = scaled(y(i))
    end do
  end subroutine

  subroutine extended()
    integer :: i
    !$omp target enter data map(to: y(1:n / 2))
    !$acc enter data copyin(y(1:n / 2))
    !$omp target teams distribute parallel do map(y(1:n)) ! omp extended: error map-conflict does not lie within, 'y(1:100)'
    !$acc parallel loop copy(y(1:n)) ! acc extended: error map-conflict does not lie within, 'y(1:100)'
    do i = 1, n
      y(i) = 2
    end do
  end subroutine

  subroutine missing_reduction()
    integer :: i
    real(8) :: total
    total = 0
    !$omp target teams distribute parallel do map(total)
    !$acc parallel loop gang num_gangs(4) copy(total)
    do i = 1, n
      total = total + x(i) ! missing_reduction: error race writes 'total'
    end do
    y(1) = total
  end subroutine

  subroutine missing_private()
    integer :: i
    real(8) :: scratch(2)
    !$omp target teams distribute parallel do
    !$acc parallel loop gang num_gangs(4)
    do i = 1, n
      scratch(int(x(i))) = i ! missing_private: error race writes 'scratch(1)'
      y(i) = scratch(1 + mod(i, 2))
    end do
  end subroutine

  subroutine in_place()
    integer :: i
    !$omp target teams distribute parallel do
    !$acc parallel loop gang num_gangs(4)
    do i = 1, n - 1
      y(i) = y(i + 1) + 1 ! in_place: error race writes 'y(
    end do
  end subroutine

  subroutine missing_wait()
    integer :: i
    !$omp target teams distribute parallel do nowait ! omp missing_wait: warning unfinished-work with 'nowait'
    !$acc parallel loop async(3) ! acc missing_wait: warning unfinished-work on queue 3
    do i = 1, n
      y(i) = 2
    end do
  end subroutine

  subroutine early_update()
    integer :: i
    !$omp target data map(y)
    !$acc data copy(y)
    !$omp target teams distribute parallel do nowait
    !$acc parallel loop async(1)
    do i = 1, n
      y(i) = 2
    end do
    !$omp target update from(y) ! omp early_update: warning queue-race copies back 'y(1)'
    !$acc update self(y) ! acc early_update: warning queue-race copies back 'y(1)'
    !$omp taskwait
    !$acc wait
    !$omp end target data
    !$acc end data
  end subroutine

  subroutine freed_while_mapped()
    integer :: i
    type(c_ptr) :: block
    real(8), pointer :: values(:)
    block = c_realloc(c_null_ptr, 8_c_size_t * n)
    call c_f_pointer(block, values, [n])
    values = 1
    !$omp target enter data map(to: values)
    !$acc enter data copyin(values)
    ! It counts as a new block, and unlike one from allocate it is sure to have the old address.
    block = c_realloc(block, 8_c_size_t * n)
    values = 2
    !$omp target teams distribute parallel do map(to: values)
    !$acc parallel loop copyin(values)
    do i = 1, n
      y(i) = values(i) ! freed_while_mapped: warning stale-data memory that has been freed
    end do
  end subroutine

  subroutine host_access()
    real(8), pointer, volatile :: on_device
#ifdef _OPENACC
    call c_f_pointer(acc_malloc(8_c_size_t), on_device)
#else
    call c_f_pointer(omp_target_alloc(8_c_size_t, 0), on_device)
#endif
    on_device = 1 ! host_access: error host-access allocates the 8 bytes
  end subroutine

  subroutine host_overrun()
    integer :: i
    integer, volatile :: last
    last = 2 * n
    !$omp target teams distribute parallel do map(y(1:last)) ! omp host_overrun: error host-overrun runs 1600 bytes past the end
    !$acc parallel loop copy(y(1:last)) ! acc host_overrun: error host-overrun runs 1600 bytes past the end
    do i = 1, n
      y(i) = 2
    end do
  end subroutine
end program
