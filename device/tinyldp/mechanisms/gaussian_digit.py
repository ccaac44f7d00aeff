"""One digit of Gaussian noise: a discrete Gaussian with σ = 12, drawn from one word by a table."""

DIGIT_SIGMA = 12
LARGEST_DIGIT = 204
_HALF_WORDS = 1 << 63  # a word's lowest bit is the sign
# Rounding every chance up would add up to more than 1, so all are first scaled down by this much.
_ROOM = 160
_ONE = 1 << 256


def _tails() -> "list[int]":
    """Entry j is 2**63 times the chance that a digit's size exceeds j. C holds the same table."""
    decay, term, order = 0, _ONE, 0
    while term:  # exp(-1 / 2σ²), by its series
        decay += -term if order & 1 else term
        order += 1
        term //= 2 * DIGIT_SIGMA**2 * order

    weights = []
    weight, ratio = _ONE, decay
    for _ in range(LARGEST_DIGIT):  # from exp(-j² / 2σ²) to the next
        weight = weight * ratio // _ONE
        ratio = ratio * decay * decay // _ONE**2
        weights.append(weight)

    total = _ONE + 2 * sum(weights)
    tails = [0]
    while weights:
        tails.append(tails[-1] + 2 * weights.pop() * (_HALF_WORDS - _ROOM) // total + 1)
    return tails[::-1]


TAILS = _tails()


def draw_digit(word: int) -> int:
    """The digit that 64 random bits select."""
    position = word >> 1
    low, high = 0, LARGEST_DIGIT
    while low < high:
        middle = (low + high) // 2
        if position < TAILS[middle]:
            low = middle + 1
        else:
            high = middle
    return -low if word & 1 else low
