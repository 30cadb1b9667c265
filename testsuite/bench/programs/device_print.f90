! A device `print` brings in most of libgfortran: the largest PTX that a small program has.
program device_print
  implicit none
  integer :: x
  x = 3
  !$omp target map(tofrom: x)
  x = x + 1
  print *, 'x is', x
  !$omp end target
end program
