# Uniform random numbers for compiled loops, where a call to NumPy for each would cost too much.

from libc.float cimport DBL_EPSILON
from libc.stdint cimport uint64_t


cdef struct Random:  # Doty-Humphrey's generator SFC64
    uint64_t a, b, c, count


cdef inline uint64_t next_bits(Random *random) noexcept nogil:
    cdef uint64_t result = random.a + random.b + random.count
    random.count += 1
    random.a, random.b = random.b ^ (random.b >> 11), random.c + (random.c << 3)
    random.c = ((random.c << 24) | (random.c >> 40)) + result
    return result


cdef inline Random from_seed(uint64_t seed) noexcept nogil:
    cdef Random random = Random(seed, seed, seed, 1)
    cdef int i
    for i in range(12):  # These first numbers still show the seed.
        next_bits(&random)
    return random


cdef inline double fraction(uint64_t bits) noexcept nogil:
    """The high bits, as a number in [0, 1)."""
    return <long long>(bits >> 11) * (DBL_EPSILON / 2)


cdef inline double unit(Random *random) noexcept nogil:
    return fraction(next_bits(random))


cdef inline Py_ssize_t choice(Random *random, Py_ssize_t count) noexcept nogil:
    return <Py_ssize_t>(unit(random) * count)
