! Work that is left running by subroutines which then return, and whose frames are overwritten.
! It is OpenMP or OpenACC, as it is built.
program frames
  implicit none
  integer, parameter :: n = 6, steps = 4
  real(8), allocatable :: field(:, :)
  integer :: order = 0, step

  allocate(field(n, n))
  field = 0
  !$omp target data map(field)
  !$acc data copy(field)
  do step = 1, steps
    call add_scalar(field, real(step, 8))
    call overwrite(step)
    call add_weights(field, step)
    call overwrite(-step)
  end do
  !$omp taskwait
  !$acc wait
  !$acc end data
  !$omp end target data
  if (any(field /= 3 * steps * (steps + 1) / 2) .or. order /= 0) error stop 'wrong sum'

contains
  ! The counters are mapped both ways.
  subroutine add_scalar(x, amount)
    real(8), intent(inout) :: x(n, n)
    real(8), intent(in) :: amount
    integer :: i, k
    !$omp target teams distribute parallel do simd collapse(2) num_teams(2) depend(inout: order) nowait
    !$acc parallel loop collapse(2) num_gangs(2) async
    do k = 1, n
      do i = 1, n
        x(i, k) = x(i, k) + amount
      end do
    end do
  end subroutine

  ! The descriptor and the weights are in this frame.
  subroutine add_weights(x, weight)
    real(8), intent(inout) :: x(:, :)
    integer, intent(in) :: weight
    real(8) :: weights(2)
    integer :: k
    weights = weight
    !$omp target map(to: weights) depend(inout: order) nowait
    !$acc parallel num_gangs(1) copyin(weights) async
    do k = 1, size(x, 2)
      x(1:n, k) = x(1:n, k) + weights(1) + weights(2)
    end do
    !$acc end parallel
    !$omp end target
  end subroutine

  subroutine overwrite(value)
    integer, intent(in) :: value
    real(8), volatile :: junk(500)
    junk = value
  end subroutine
end program
