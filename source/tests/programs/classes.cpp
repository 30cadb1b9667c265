#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#define KEEP __attribute__((noipa))

extern "C" void acc_copyin(void *, std::size_t) noexcept;
KEEP static void use(const void *) {}

namespace physics {
double constants[3];
}

struct Storage {
    float *data = new float[6];
};

struct Field : Storage {
    std::vector<double> values = std::vector<double>(5);
    std::unique_ptr<int[]> owned{new int[4]};

    KEEP void upload()
    {
        acc_copyin(data, 6 * sizeof(float)); // this->data[0:6]
        acc_copyin(values.data(), 5 * sizeof(double)); // this->values[0:5]
        acc_copyin(owned.get(), 4 * sizeof(int)); // this->owned[0:4]
        use(this);
    }
};

template <typename T> static inline __attribute__((always_inline)) void inlined(T *start, int n)
{
#pragma omp target enter data map(to: start[0:n]) // start[0:5]?
    use(start);
}

KEEP static void references(Field &field, double (&row)[3])
{
#pragma omp target update to(row) // row[0:3]=24
    acc_copyin(field.values.data(), 16); // field.values[0:2]
    use(&field), use(row);
}

extern "C" void run()
{
    Field field;
    std::array<int, 4> small;
    field.upload();
    inlined(field.values.data(), 5);
    references(field, physics::constants);
#pragma omp target map(small) // small[0:4]=16
    use(&small);
}
