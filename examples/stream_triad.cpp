// The four loops of the STREAM benchmark on arrays that live on the GPU, checked against the host.
//
// usage: stream_triad [ELEMENTS [ROUNDS]]

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <omp.h>
#include <vector>

// Keeps a copy of a vector on the device, and brings it back at the end of the scope.
template <typename T> class Resident {
  public:
    explicit Resident(std::vector<T> &values) : values(values)
    {
        [[maybe_unused]] T *start = values.data();
#pragma omp target enter data map(to: start[0:values.size()])
    }

    ~Resident()
    {
        [[maybe_unused]] T *start = values.data();
#pragma omp target exit data map(from: start[0:values.size()])
    }

    Resident(const Resident &) = delete;
    Resident &operator=(const Resident &) = delete;

  private:
    std::vector<T> &values;
};

template <typename T> struct Stream {
    std::vector<T> a, b, c;

    explicit Stream(long n) : a(n), b(n), c(n)
    {
        for (long i = 0; i < n; i++)
            a[i] = 1 + T(i % 97) / 97;
    }

    void run(int rounds)
    {
        T *x = a.data(), *y = b.data(), *z = c.data();
        const long n = a.size();
        const T scalar = T(0.4);
        for (int round = 0; round < rounds; round++) {
#pragma omp target teams distribute parallel for simd
            for (long i = 0; i < n; i++)
                z[i] = x[i];
#pragma omp target teams distribute parallel for simd
            for (long i = 0; i < n; i++)
                y[i] = scalar * z[i];
#pragma omp target teams distribute parallel for simd
            for (long i = 0; i < n; i++)
                z[i] = x[i] + y[i];
#pragma omp target teams distribute parallel for simd
            for (long i = 0; i < n; i++)
                x[i] = y[i] + scalar * z[i];
        }
    }

    // The same on the host, without OpenMP.
    void run_serially(int rounds)
    {
        const T scalar = T(0.4);
        for (int round = 0; round < rounds; round++)
            for (std::size_t i = 0; i < a.size(); i++) {
                b[i] = scalar * a[i];
                c[i] = a[i] + b[i];
                a[i] = b[i] + scalar * c[i];
            }
    }
};

template <typename T> static bool agrees_with_host(long n, int rounds, T tolerance)
{
    Stream<T> device(n), host(n);
    {
        Resident<T> a(device.a), b(device.b), c(device.c);
        device.run(rounds);
    }
    host.run_serially(rounds);
    auto same = [=](const std::vector<T> &got, const std::vector<T> &expected) {
        auto close = [=](T x, T y) { return std::abs(x - y) <= tolerance * std::abs(y); };
        return std::equal(got.begin(), got.end(), expected.begin(), close);
    };
    return same(device.a, host.a) && same(device.b, host.b) && same(device.c, host.c);
}

int main(int argc, char **argv)
{
    long n = argc > 1 ? std::atol(argv[1]) : 100000;
    int rounds = argc > 2 ? std::atoi(argv[2]) : 5;
    if (n < 1 || rounds < 1 || rounds > 100) {
        std::fprintf(stderr, "usage: %s [ELEMENTS [ROUNDS, from 1 to 100]]\n", argv[0]);
        return EXIT_FAILURE;
    }
    bool on_host = true;
#pragma omp target map(from: on_host)
    on_host = omp_is_initial_device();

    bool right = agrees_with_host<double>(n, rounds, 1e-13) && agrees_with_host<float>(n, rounds, 1e-4f);
    std::printf("stream triad: %ld elements, %d rounds on the %s: %s\n", n, rounds, on_host ? "HOST" : "device",
                right ? "right" : "WRONG");
    return right && !on_host ? EXIT_SUCCESS : EXIT_FAILURE;
}
