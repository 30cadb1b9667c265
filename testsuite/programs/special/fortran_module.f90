! The gompx module, with the companion linked in.
program fortran_module
  use, intrinsic :: iso_c_binding
  use omp_lib, only: omp_alloc, omp_free, omp_init_allocator, omp_destroy_allocator, omp_alloctrait, &
                     omp_atk_pinned, omp_default_mem_space, omp_is_initial_device
  use gompx
  implicit none
  integer(c_size_t), parameter :: bytes = 40000
  integer(c_intptr_t) :: own
  type(c_ptr) :: block

  call check_block(ompx_gnu_pinned_mem_alloc, gompx_memory_pinned)
  call check_block(ompx_gnu_managed_mem_alloc, gompx_memory_managed)
  own = omp_init_allocator(omp_default_mem_space, 1, [omp_alloctrait(omp_atk_pinned, 1)])
  call check_block(own, gompx_memory_pinned)
  call omp_destroy_allocator(own)

  block = omp_alloc(bytes, ompx_gnu_managed_mem_alloc)
  if (gompx_prefetch(block, bytes, 0) /= 0) error stop 'prefetch'
  if (gompx_prefer_location(block, bytes, 0) /= 0) error stop 'prefer'
  if (gompx_set_read_mostly(block, bytes, 1) /= 0) error stop 'read-mostly'
  call gompx_trim()

contains

  subroutine check_block(allocator, kind)
    integer(c_intptr_t), intent(in) :: allocator
    integer(c_int), intent(in) :: kind
    integer, pointer :: on_host
    type(c_ptr) :: memory
    integer(c_intptr_t) :: address

    memory = omp_alloc(bytes, allocator)
    if (gompx_get_memory_kind(memory) /= kind) error stop 'kind'
    call c_f_pointer(memory, on_host)
    on_host = 1
    address = transfer(memory, address)
    !$omp target firstprivate(address)
    call increment(address)
    !$omp end target
    if (on_host /= 2) error stop 'not reached'
    call omp_free(memory, allocator)
  end subroutine

  subroutine increment(address)
    !$omp declare target
    integer(c_intptr_t), value :: address
    integer, pointer :: number

    call c_f_pointer(transfer(address, c_null_ptr), number)
    if (.not. omp_is_initial_device()) number = number + 1
  end subroutine
end program
