"""What this CPU and operating system can run. Compiled for the baseline, and imported first."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #include <cpuid.h>
    static void xnnq_cpuid(unsigned leaf, unsigned subleaf, unsigned *r) {
        __get_cpuid_count(leaf, subleaf, r, r + 1, r + 2, r + 3);
    }
    static unsigned xnnq_saved_registers(void) {
        unsigned low, high;
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
        return low;
    }
    #else
    static void xnnq_cpuid(unsigned leaf, unsigned subleaf, unsigned *r) {}
    static unsigned xnnq_saved_registers(void) { return 0; }
    #endif
    #if defined(__aarch64__) && defined(__linux__)
    #include <sys/auxv.h>
    #define xnnq_has_dot_product() (getauxval(AT_HWCAP) >> 20 & 1)
    #elif defined(__aarch64__) && defined(__APPLE__)
    #define xnnq_has_dot_product() 1
    #else
    #define xnnq_has_dot_product() 0
    #endif
    """
    bint xnnq_has_dot_product()
    void xnnq_cpuid(unsigned leaf, unsigned subleaf, unsigned* registers)
    unsigned xnnq_saved_registers()
    const char* COMPILER_VERSION "__VERSION__"

cdef enum:
    EAX = 0
    EBX = 1
    ECX = 2
    AVX_REGISTERS = 0x06
    AVX512_REGISTERS = 0xe6

# name: (CPUID leaf, subleaf, register, bit, the registers that the operating system must save)
_FEATURES = {
    "fma": (1, 0, ECX, 12, AVX_REGISTERS),
    "f16c": (1, 0, ECX, 29, AVX_REGISTERS),
    "bmi": (7, 0, EBX, 3, 0),
    "avx2": (7, 0, EBX, 5, AVX_REGISTERS),
    "bmi2": (7, 0, EBX, 8, 0),
    "avxvnni": (7, 1, EAX, 4, AVX_REGISTERS),
    "avx512f": (7, 0, EBX, 16, AVX512_REGISTERS),
    "avx512dq": (7, 0, EBX, 17, AVX512_REGISTERS),
    "avx512cd": (7, 0, EBX, 28, AVX512_REGISTERS),
    "avx512bw": (7, 0, EBX, 30, AVX512_REGISTERS),
    "avx512vl": (7, 0, EBX, 31, AVX512_REGISTERS),
    "avx512vbmi": (7, 0, ECX, 1, AVX512_REGISTERS),
    "avx512vnni": (7, 0, ECX, 11, AVX512_REGISTERS),
}


cdef bint has_bit(unsigned leaf, unsigned subleaf, int register, int bit) noexcept:
    cdef unsigned[4] registers = [0, 0, 0, 0]
    xnnq_cpuid(leaf, 0, registers)  # which leaves the zeros if the CPU has no such leaf
    if subleaf:
        if registers[<int>EAX] < subleaf:  # the last subleaf. Not every CPU gives zeros beyond it
            return False
        xnnq_cpuid(leaf, subleaf, registers)
    return (registers[register] >> bit) & 1


def features():
    """The usable instruction set extensions, named as the compiler's -m flags name them."""
    cdef unsigned saved = xnnq_saved_registers() if has_bit(1, 0, ECX, 27) else 0
    if xnnq_has_dot_product():
        return {"arch=armv8.2-a+dotprod"}
    return {
        name
        for name, (leaf, subleaf, register, bit, needed) in _FEATURES.items()
        if saved & needed == needed and has_bit(leaf, subleaf, register, bit)
    }


def compiler_version():
    return COMPILER_VERSION.decode()
