! Fortran's routines, which reach the C ones through wrappers in libgomp. With an argument, "enter data"
! on a dummy argument leaves a pointer on the stack mapped, and a later local array covers it.
module cells
  implicit none
  type cell
    real(8) :: weights(4)
  end type
  real(8) :: field(50)
contains
  subroutine upload(item)
    type(cell) :: item
    !$acc enter data copyin(item) ! upload
  end subroutine

  subroutine upload_from_deeper(item)
    type(cell) :: item
    real(8), volatile :: padding(200)
    padding = 0
    call upload(item)
  end subroutine

  subroutine scratch()
    real(8) :: work(1000)
    !$acc parallel copyout(work) num_gangs(1) ! scratch
    work(1) = 1
    !$acc end parallel
  end subroutine
end module

program routines
  use cells
  use openacc
  implicit none
  type(cell), save :: kept
  field = 1
  call acc_copyin(field) ! copyin
  !$acc parallel present(field) num_gangs(1) ! region
  field(1) = 2
  !$acc end parallel
  call acc_copyout(field) ! copyout
  if (field(1) /= 2) error stop 1
  if (command_argument_count() > 0) then
    call upload_from_deeper(kept)
    call scratch()
  end if
end program
