! gfortran drops the depend clause of a combined construct, so only the plugin keeps these in order.
module lasting
  integer :: values(50), i
  logical :: has_run = .false.
end module

program dropped_depend
  use lasting
  use omp_lib
  implicit none
  integer(omp_event_handle_kind) :: event
  !$omp target enter data map(to: values)
  !$omp target nowait depend(inout: values)
  values = 1
  !$omp end target
  !$omp target teams distribute parallel do depend(inout: values)
  do i = 1, 50
    values(i) = values(i) + i
  end do

  !$omp parallel num_threads(2)
  !$omp single
  ! A region that kept its order by waiting for all tasks would never get past this one.
  !$omp task detach(event)
  has_run = .true.
  !$omp end task
  !$omp target nowait depend(inout: values)
  values = 2 * values
  !$omp end target
  !$omp target teams distribute parallel do nowait depend(inout: values)
  do i = 1, 50
    values(i) = values(i) + 1
  end do
  call omp_fulfill_event(event)
  !$omp end single
  !$omp end parallel
  !$omp target update from(values)
  print '(i0)', sum(values)
end program
