"""Normal and gamma draws that are the same on every machine.

NumPy's generators change between versions, and `log` and `exp` differ in the last bit between C libraries.
These use only the operations that IEEE 754 rounds exactly. Saved seeds rely on them: do not change them.
"""

import math

import numpy as np

from feedline.aliases import Array
from feedline.native.jit import helper, kernel
from feedline.order.streams import bits, uniform

_LOG_TWO = 0.6931471805599453
_ROOT_HALF = 0.7071067811865476
_LOG_SERIES = tuple(2 / odd for odd in range(19, 0, -2))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))


@helper
def log(value: float) -> float:
    """The natural logarithm of a positive number, by the series of artanh."""
    mantissa, exponent = math.frexp(value)
    low = mantissa < _ROOT_HALF
    mantissa *= 1.0 + low
    ratio = (mantissa - 1) / (mantissa + 1)
    square, total = ratio * ratio, 0.0
    for coefficient in _LOG_SERIES:
        total = total * square + coefficient
    return total * ratio + (exponent - low) * _LOG_TWO


@helper
def exp(value: float) -> float:
    """e to a power of at most 0."""
    if value < -700:
        return 0.0
    doublings = math.floor(value / _LOG_TWO + 0.5)
    rest, total = value - doublings * _LOG_TWO, 0.0
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    return math.ldexp(total, doublings)


@helper
def below(key: np.uint64, counter: int, bound: int) -> int:
    """A whole number in 0..bound-1."""
    return int(uniform(key, counter) * bound)


@helper
def normal(key: np.uint64) -> float:
    """A standard normal draw, by Marsaglia's polar method."""
    counter = 0
    while True:
        x, y = 2 * uniform(key, counter) - 1, 2 * uniform(key, counter + 1) - 1
        square = x * x + y * y
        if 0 < square < 1:
            return x * math.sqrt(-2 * log(square) / square)
        counter += 2


@helper
def gamma(key: np.uint64, shape: float) -> tuple[float, float]:
    """A gamma draw (Marsaglia and Tsang, 2000) as (x, y) for x * e ** y, which underflows at small shapes."""
    power = 0.0
    if shape < 1:
        power = log(1 - uniform(key, 0)) / shape
        shape += 1
    scale = shape - 1 / 3
    spread = 1 / math.sqrt(9 * scale)
    counter = 1
    while True:
        x = normal(bits(key, counter))
        root = 1 + spread * x
        if root > 0:
            cube, square, chance = root * root * root, x * x, 1 - uniform(key, counter + 1)
            if chance < 1 - 0.0331 * square * square or (
                log(chance) < square / 2 + scale * (1 - cube + log(cube))
            ):
                return scale * cube, power
        counter += 2


@helper
def beta(key: np.uint64, first: float, second: float) -> float:
    left, left_power = gamma(bits(key, 0), first)
    right, right_power = gamma(bits(key, 1), second)
    if left_power != right_power:
        factor = exp(-abs(left_power - right_power))
        left, right = (left, right * factor) if left_power > right_power else (left * factor, right)
    return left / (left + right)


@helper
def shuffle(key: np.uint64, values: Array) -> None:
    """Fisher and Yates's shuffle, in place: faster than `streams.shuffled` when all of it is wanted."""
    for last in range(len(values) - 1, 0, -1):
        other = below(key, last, last + 1)
        values[last], values[other] = values[other], values[last]


@kernel
def permutation(key: np.uint64, length: int) -> Array:
    order = np.arange(length)
    shuffle(key, order)
    return order


@kernel
def normals(key: np.uint64, count: int) -> Array:
    values = np.empty(count)
    for i in range(count):
        values[i] = normal(bits(key, i))
    return values


@kernel
def log_gammas(key: np.uint64, shapes: Array) -> Array:
    values = np.empty(len(shapes))
    for i in range(len(shapes)):
        draw, power = gamma(bits(key, i), shapes[i])
        values[i] = log(draw) + power
    return values


@kernel
def logs(values: Array) -> Array:
    results = np.empty(len(values))
    for i in range(len(values)):
        results[i] = log(values[i])
    return results


def shares_from_logs(values: Array) -> Array:
    """Shares of 1 in proportion to e to each value."""
    # A share too small for a float stays above zero: zero would mean that the client must have nothing.
    weights = _exps(np.maximum(values - values.max(), -600.0))
    return weights / total(weights)


def total(values: Array) -> float:
    """A sum from left to right. The order in which `np.sum` adds is NumPy's to change."""
    return float(np.cumsum(values)[-1])


@kernel
def _exps(values: Array) -> Array:
    results = np.empty(len(values))
    for i in range(len(values)):
        results[i] = exp(values[i])
    return results
