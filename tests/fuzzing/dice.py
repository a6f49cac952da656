"""Random choices that favour the values at which checks go wrong."""

import math
import random

import numpy as np

INTEGERS = (
    *(
        0,
        0,
        1,
        1,
        -1,
        -1,
        2,
        3,
        4,
        5,
        6,
        7,
        8,
        -2,
        -7,
        16,
        17,
        31,
        32,
        33,
        64,
        127,
        128,
        -128,
        -129,
    ),
    *(255, 256, 1000, 32767, 32768, -32768, 46341, 65535, 65536, 2**20, 2**24, 2**28, 2**30),
    *(2**31 - 2, 2**31 - 1, -(2**31) + 1, -(2**31)),
)
REALS = (
    *(0.0, -0.0, -1.0, 1.0, 0.5, 2.0, 1e-45, 2.0**-126, 1e-30, 1e-20, 1e-9, 2.0**-15, 2.0**-8),
    *(128.0, 256.0, 1e9, 2.0**31, 1e20, 1e30, 3.4e38, -3.4e38, math.inf, -math.inf, math.nan),
)


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def pick(self, *choices):
        return self.choice(choices)

    def integer(self, near=0):
        """One that fits int32."""
        if self.chance(0.6):
            return self.choice(INTEGERS)
        number = self.pick(near + 1, near - 1, near + 2, 2 * near, near // 2, -near, 16 * near)
        return min(max(number, -(2**31)), 2**31 - 1)

    def real(self, near=1.0):
        """One that fits float32."""
        number = near * 2 ** self.uniform(-40, 40)
        return number if self.chance(0.4) and abs(number) < 3e38 else self.choice(REALS)

    def array(self, shape, dtype):
        rng, dtype = np.random.default_rng(self.getrandbits(32)), np.dtype(dtype)
        size = math.prod(shape)
        if dtype.kind in "iu" or self.chance(0.1):  # any bits, so NaN and infinity too
            return np.frombuffer(rng.bytes(size * dtype.itemsize), dtype).reshape(shape)
        return rng.standard_normal(size, np.float32).astype(dtype).reshape(shape)

    def edited(self, numbers):
        """A list of integers with one changed, added, removed or moved."""
        numbers, edit = [int(n) for n in numbers], self.random()
        at = self.randrange(len(numbers) or 1)
        if not numbers or edit < 0.1:
            numbers[at:at] = [self.pick(1, 1, self.integer())] * self.pick(1, 1, 1, 3, 40)
        elif edit < 0.2:
            del numbers[at : self.pick(at + 1, None)]
        elif edit < 0.3:
            self.shuffle(numbers)
        else:
            numbers[at] = self.integer(numbers[at])
        return numbers

    def damaged(self, content):
        """Bytes with a few changed, or cut short."""
        content = bytearray(content)
        for _ in range(self.pick(1, 1, 1, 2, 4, 16)):
            at, edit = self.randrange(len(content) or 1), self.random()
            word = at - at % 4
            if not content or edit < 0.02:
                del content[at:]
            elif edit < 0.04:
                content[at : at + self.randint(0, 8)] = self.randbytes(self.randint(0, 8))
            elif edit < 0.3:
                content[at] ^= 1 << self.randrange(8)
            elif edit < 0.5:
                content[at] = self.randrange(256)
            elif edit < 0.6:
                source = self.randrange(0, len(content), 4)
                content[word : word + 4] = content[source : source + 4]
            else:
                old = int.from_bytes(content[word : word + 4], "little", signed=True)
                content[word : word + 4] = self.integer(old).to_bytes(4, "little", signed=True)
        return bytes(content)
