! gfortran drops the depend clause of a combined construct, so only the plugin keeps these in order.
module lasting
  integer :: values(50), i
end module

program dropped_depend
  use lasting
  implicit none
  !$omp target enter data map(to: values)
  !$omp target nowait depend(inout: values)
  values = 1
  !$omp end target
  !$omp target teams distribute parallel do nowait depend(inout: values)
  do i = 1, 50
    values(i) = values(i) + i
  end do
  !$omp target update from(values) nowait depend(in: values)
  !$omp taskwait
  print '(i0)', sum(values)
end program
