"""SIMD arithmetic, written as Python and emitted as LLVM's vector code.

Numba's own loops are not vectorized where they call `exp`, or write over their input.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils

FLOAT, INT = ir.FloatType(), ir.IntType(32)


def _operator(name: str, reflected: bool = False) -> Callable[["SimdVector", Any], "SimdVector"]:
    def emit(self: "SimdVector", other: Any) -> "SimdVector":
        values = (self.value, self.like(other).value)[:: -1 if reflected else 1]
        if self.value.type.element == FLOAT:
            return self.of(getattr(self.builder, f"f{name}")(*values, flags=["contract"]))
        return self.of(getattr(self.builder, name)(*values))

    return emit


def _comparison(sign: str) -> Callable[["SimdVector", Any], Any]:
    def emit(self: "SimdVector", other: Any) -> "SimdVector":
        compare = self.builder.fcmp_unordered if sign == "!=" else self.builder.fcmp_ordered
        return self.of(compare(sign, self.value, self.like(other).value))

    return emit


class SimdVector:
    """A vector of float32, of int32, or of the booleans from a comparison."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value, self.count = builder, value, value.type.count

    @classmethod
    def load(cls, builder: Any, address: Any, count: int) -> "SimdVector":
        kind = ir.VectorType(FLOAT, count)
        return cls(builder, builder.load(_typed(builder, address, kind), align=4, typ=kind))

    def store(self, address: Any) -> None:
        self.builder.store(self.value, _typed(self.builder, address, self.value.type), align=4)

    def of(self, value: Any) -> "SimdVector":
        return SimdVector(self.builder, value)

    def like(self, other: Any) -> "SimdVector":
        """`other`, which may be a plain number, as lanes of the same kind."""
        return (
            other
            if isinstance(other, SimdVector)
            else self.of(self.value.type([other] * self.count))
        )

    def pick(self, lanes: list[int], other: "SimdVector | None" = None) -> "SimdVector":
        """A shuffle: these `lanes` of this vector and `other`, laid end to end."""
        order = ir.VectorType(INT, len(lanes))(lanes)
        return self.of(self.builder.shuffle_vector(self.value, (other or self).value, order))

    def call(self, name: str) -> "SimdVector":
        kind = ir.FunctionType(self.value.type, [self.value.type])
        name = f"llvm.{name}.v{self.count}f32"
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.of(self.builder.call(function, [self.value]))

    def cast(self, how: str, element: Any) -> "SimdVector":
        return self.of(getattr(self.builder, how)(self.value, ir.VectorType(element, self.count)))

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __and__, __or__ = _operator("and_"), _operator("or_")
    __lshift__, __rshift__ = _operator("shl"), _operator("ashr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")

    def __neg__(self) -> "SimdVector":
        return self * -1

    def __abs__(self) -> "SimdVector":
        return self.call("fabs")


def _typed(builder: Any, address: Any, kind: Any) -> Any:
    return builder.inttoptr(address, kind.as_pointer())


def where(truth: SimdVector, yes: Any, no: Any) -> SimdVector:
    zero = truth.of(ir.VectorType(FLOAT, truth.count)(None))
    return truth.of(truth.builder.select(truth.value, zero.like(yes).value, zero.like(no).value))


def maximum(a: SimdVector, b: Any) -> SimdVector:
    """NaN if either is, as in torch. So a run that diverges is noticed."""
    return where((a > b) | (a != a), a, b)


def minimum(a: SimdVector, b: Any) -> SimdVector:
    return where((a < b) | (a != a), a, b)


def sign(x: SimdVector) -> SimdVector:
    return where(x > 0, 1, where(x < 0, -1, 0))


def sqrt(x: SimdVector) -> SimdVector:
    return x.call("sqrt")


def polynomial(x: SimdVector, coefficients: list[float]) -> SimdVector:
    """A polynomial, whose first coefficient is the constant term."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _near_expm1(x: SimdVector) -> SimdVector:
    """Taylor's series, which is exact to float32 within ±ln(2)/2."""
    return x * polynomial(x, [1 / math.factorial(n) for n in range(1, 8)])


def exp(x: SimdVector) -> SimdVector:
    """2^n · exp(rest), for the whole n that leaves the smallest rest."""
    x = where(x < -104, -104, where(x > 89, 89, x))
    rounded = x * math.log2(math.e) + 1.5 * 2**23  # A float this large has no fraction.
    n, power = rounded - 1.5 * 2**23, rounded.cast("bitcast", INT) - 0x4B400000
    rest = x - n * 0.693359375 - n * (math.log(2) - 0.693359375)
    # In two factors, because 2^n alone may be out of range.
    first, second = ((p + 127 << 23).cast("bitcast", FLOAT) for p in (power >> 1, power + 1 >> 1))
    return (_near_expm1(rest) + 1) * first * second


def expm1(x: SimdVector) -> SimdVector:
    return where(abs(x) < 0.34, _near_expm1(x), exp(x) - 1)


def log(x: SimdVector) -> SimdVector:
    """n · ln(2) + log(m), for the m between √½ and √2, whose series in (m-1)/(m+1) is short."""
    tiny = x < 2**-126
    bits = where(tiny, x * 2**23, x).cast("bitcast", INT)
    n = bits - 0x3F3504F3 >> 23
    m = (bits - (n << 23)).cast("bitcast", FLOAT)
    s = (m - 1) / (m + 1)
    whole = (n.cast("sitofp", FLOAT) - where(tiny, 23, 0)) * math.log(2)
    found = whole + s * polynomial(s * s, [2 / k for k in (1, 3, 5, 7, 9)])
    return where(x > 0, where(x < math.inf, found, x), where(x == 0, -math.inf, math.nan))


def log1p(x: SimdVector) -> SimdVector:
    """log(1 + x), corrected for the rounding of 1 + x."""
    total = x + 1
    return where((total == 1) | (x == math.inf), x, log(total) * (x / (total - 1)))


def tanh(x: SimdVector) -> SimdVector:
    fall = expm1(-2 * abs(x))
    return where(x < 0, fall, -fall) / (fall + 2)


def sigmoid(x: SimdVector) -> SimdVector:
    return 1 / (1 + exp(-x))


def normal_cdf(x: SimdVector) -> SimdVector:
    """Within 1e-7: formula 26.2.17 of Abramowitz and Stegun."""
    t = 1 / (1 + 0.2316419 * abs(x))
    terms = [0, 0.319381530, -0.356563782, 1.781477937, -1.821255978, 1.330274429]
    tail = normal_pdf(x) * polynomial(t, terms)
    return where(x < 0, tail, 1 - tail)


def normal_pdf(x: SimdVector) -> SimdVector:
    return exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))
