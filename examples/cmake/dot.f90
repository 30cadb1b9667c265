! A dot product on a GPU, with OpenACC.
program dot
  implicit none
  integer, parameter :: n = 1000
  real(8) :: x(n), y(n), total
  integer :: i

  x = [(i, i = 1, n)]
  y = 2
  total = 0
  !$acc parallel loop copyin(x, y) reduction(+: total)
  do i = 1, n
    total = total + x(i) * y(i)
  end do
  print *, total
  if (nint(total) /= n * (n + 1)) error stop
end program
