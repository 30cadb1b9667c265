! A routine uses a module's allocatable array, whose descriptor on the device acc_create does not set.
! With an argument, the program takes the advice in gompx's message.
module field
  implicit none
  integer, allocatable :: cells(:)
  !$acc declare create(cells)
contains
  subroutine set_first()
    !$acc routine seq
    cells(1) = 5
  end subroutine
end module

program module_array
  use field
  use openacc
  implicit none
  allocate(cells(4))
  if (command_argument_count() == 0) then
    call acc_create(cells)
  else
    !$acc enter data create(cells)
  end if
  !$acc parallel num_gangs(1)
  call set_first()
  !$acc end parallel
  !$acc update self(cells)
  if (cells(1) /= 5) error stop
end program
