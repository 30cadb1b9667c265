! An allocatable array, whose descriptor and pointer the log leaves out.
program allocatable_array
  implicit none
  real(8), allocatable :: field(:)
  allocate (field(50))
  field = 1
  !$omp target enter data map(to: field) ! enter
  !$omp target map(tofrom: field) ! region
  field(1) = 2
  !$omp end target
  if (field(1) /= 1) error stop 1
  !$omp target exit data map(from: field) ! exit
  if (field(1) /= 2) error stop 2
end program
