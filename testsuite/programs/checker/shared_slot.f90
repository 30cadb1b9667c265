! GCC maps an 8-byte temporary for 'n', and gives it the stack slot of the 4-byte 'status'.
program shared_slot
  implicit none
  integer :: n, arguments
  real(8), allocatable :: a(:)
  arguments = command_argument_count()
  n = 100 - arguments
  allocate(a(n))
  call step(a)
  call step(a)
  if (a(3) /= 3) stop 1
contains
  subroutine step(a)
    !gcc$ attributes noinline :: step
    real(8) :: a(n)
    call fill(a)
  end subroutine

  subroutine fill(a)
    real(8) :: a(n)
    ! The arrays take the larger slots.
    integer :: k, status, b1(28), b2(36), b3(44), b4(52)
    if (arguments == 0) then
      !$omp target teams distribute parallel do simd
      do k = 1, n
        a(k) = k
      end do
      return
    end if
    call elsewhere(status, b1, b2, b3, b4)
  end subroutine
end program

subroutine elsewhere(status, b1, b2, b3, b4)
  !gcc$ attributes noinline, weak :: elsewhere
  integer :: status, b1(*), b2(*), b3(*), b4(*)
  call random_seed(size=status)
  b1(1) = status; b2(1) = status; b3(1) = status; b4(1) = status
end subroutine
