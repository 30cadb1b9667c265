module arrays
  implicit none
  type box
    integer :: id
    real(8), allocatable :: val(:)
  end type
  real(8) :: fixed(-1:8)
  real(8), allocatable :: grown(:)
  type(box), allocatable :: tiles(:)
contains
  subroutine dummies(shaped, explicit, plane, n)
    integer :: n
    real(8) :: shaped(:), explicit(0:n), plane(n, 2)
    !$omp target update to(shaped) ! shaped(1:6)
    !$omp target update to(explicit(2:3)) ! explicit(2:3)?
    !$omp target update to(plane) ! plane?
    !$omp parallel
    !$omp target update to(shaped) ! shaped(1:6)?
    !$omp end parallel
  end subroutine

  subroutine renamed()
    real(4) :: whole(8)
    common /block/ whole
    !$acc parallel num_gangs(1) ! whole(1:8)=32
    whole(1) = 1
    !$acc end parallel
  end subroutine

  subroutine run() bind(c)
    real(8), allocatable :: u(:), v(:), w(:, :)
    real(4) :: local(5), c1(4), c2(4)
    type(box) :: res
    integer :: t
    common /block/ c1, c2
    allocate (u(6), v(0:4), w(4, 2), grown(3:5), res%val(12), tiles(3))
    do t = 1, 3
      allocate (tiles(t)%val(t))
    end do
    !$omp target enter data map(to: U) & ! u(1:6) fixed(-1:8)=80 grown(3:5)
    !$omp map(to: fixed, grown)
    !$omp target map(local) ! local(1:5)=20
    local(1) = 1
    !$omp end target
    !$acc update self(res%val(2:4)) ! res%val(2:4)
    !$acc update self(tiles(2)%val) ! tiles(2)%val(1:2)
    !$acc update self(c2) ! c2(1:4)=32
    call dummies(u, v, w, 4)
    call renamed()
  end subroutine
end module
