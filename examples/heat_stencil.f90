! Heat flow in a plate by a five-point stencil, with both grids resident on the GPU,
! checked against the same steps on the host.
!
! usage: heat_stencil [GRID_SIDE [STEPS]]
program heat_stencil
  use, intrinsic :: iso_fortran_env, only: dp => real64, error_unit
  use omp_lib, only: omp_is_initial_device
  implicit none
  real(dp), parameter :: diffusion = 0.2_dp
  real(dp), allocatable :: plate(:, :), next(:, :), expected(:, :)
  real(dp) :: change, expected_change
  integer :: n, steps, step, i
  logical :: on_host, right

  expected_change = 0
  n = argument(1, default=64)
  steps = argument(2, default=20)
  !$omp target map(from: on_host)
  on_host = omp_is_initial_device()
  !$omp end target

  ! One edge is hot in the middle; the boundary never changes.
  allocate (plate(0:n + 1, 0:n + 1), source=0.0_dp)
  plate(:, 0) = [(100*sin(acos(-1.0_dp)*i/(n + 1)), i=0, n + 1)]
  allocate (next, expected, source=plate)

  !$omp target enter data map(to: plate, next)
  do step = 1, steps
    call advance(n, plate, next, change)
  end do
  !$omp target exit data map(from: plate) map(delete: next)

  do step = 1, steps
    next(1:n, 1:n) = diffusion*(expected(0:n - 1, 1:n) + expected(2:n + 1, 1:n) + expected(1:n, 0:n - 1) &
                                + expected(1:n, 2:n + 1) - 4*expected(1:n, 1:n))
    expected(1:n, 1:n) = expected(1:n, 1:n) + next(1:n, 1:n)
    expected_change = maxval(abs(next(1:n, 1:n)))
  end do

  right = all(abs(plate - expected) < 1e-10_dp) .and. abs(change - expected_change) < 1e-10_dp
  print '(a, i0, a, i0, a, i0, 4a)', 'heat stencil: ', n, ' x ', n, ' cells, ', steps, ' steps on the ', &
    trim(merge('HOST  ', 'device', on_host)), ': ', merge('right', 'WRONG', right)
  if (on_host .or. .not. right) error stop 1

contains

  ! One time step. `change` is the most that any cell changed.
  subroutine advance(n, plate, next, change)
    integer, value :: n
    real(dp), intent(inout) :: plate(0:n + 1, 0:n + 1), next(0:n + 1, 0:n + 1)
    real(dp), intent(out) :: change
    integer :: i, j

    !$omp target teams distribute parallel do simd collapse(2)
    do j = 1, n
      do i = 1, n
        next(i, j) = plate(i, j) + diffusion*(plate(i - 1, j) + plate(i + 1, j) + plate(i, j - 1) &
                                              + plate(i, j + 1) - 4*plate(i, j))
      end do
    end do

    change = 0
    !$omp target teams distribute parallel do collapse(2) reduction(max: change)
    do j = 1, n
      do i = 1, n
        change = max(change, abs(next(i, j) - plate(i, j)))
        plate(i, j) = next(i, j)
      end do
    end do
  end subroutine

  integer function argument(position, default)
    integer, intent(in) :: position, default
    character(32) :: text
    integer :: status

    argument = default
    if (command_argument_count() < position) return
    call get_command_argument(position, text)
    read (text, *, iostat=status) argument
    if (status /= 0 .or. argument < 1) then
      write (error_unit, '(a)') 'usage: heat_stencil [GRID_SIDE [STEPS]], both positive'
      stop 2
    end if
  end function
end program
