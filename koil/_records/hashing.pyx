"""Categories and words as hashes. Saved models depend on every bit of them."""

from libc.math cimport NAN, fabs, floor
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memset

from koil._records.scanner cimport Scanner, Text, is_digit

from koil._records import limits

cdef Py_ssize_t LONGEST_TEXT = limits.LONGEST_TEXT

cdef extern from *:
    const uint64_t ONES "0x0101010101010101ULL"

cdef enum:
    LONGEST_KEY = 100  # As in cells.py.
    FILTER_SIZE = 1024


cdef inline uint64_t mix(uint64_t x) noexcept nogil:
    """SplitMix64's finaliser."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef inline bint is_letter(unsigned char c) noexcept nogil:
    return c'a' <= (c | 32) <= c'z'


cdef inline uint64_t eight_bytes(Text text) noexcept nogil:
    return four_bytes(text) | four_bytes(text + 4) << 32


cdef inline uint64_t four_bytes(Text text) noexcept nogil:
    cdef uint64_t a = text[0], b = text[1], c = text[2], d = text[3]
    return a | b << 8 | c << 16 | d << 24


cdef inline uint64_t next_word(Text text, Py_ssize_t n) noexcept nogil:
    """Return up to eight bytes, the first one lowest on any machine, then zeros."""
    cdef uint64_t first = text[0]
    if n >= 8:
        return eight_bytes(text)
    if n >= 4:  # Reads that overlap spare a loop, and stay within the text.
        return four_bytes(text) | four_bytes(text + n - 4) << 8 * (n - 4)
    return (
        first
        | <uint64_t>text[n // 2] << 8 * (n // 2)
        | <uint64_t>text[n - 1] << 8 * (n - 1)
    )


cdef inline uint64_t from_on(uint64_t word, unsigned char lowest) noexcept nogil:
    """Return the top bit of each byte that is ASCII and at least `lowest`."""
    return ((word & 127 * ONES) + (128 - lowest) * ONES) & ~word & 128 * ONES


cdef inline int64_t hash_text(Text text, Py_ssize_t n, bint keep_case) noexcept nogil:
    """Return 52 bits, which float64 holds exactly."""
    cdef uint64_t state = 0x9E3779B97F4A7C15ULL * <uint64_t>(n + 1), word
    cdef Py_ssize_t i
    for i in range(0, n, 8):
        word = next_word(text + i, n - i)
        if not keep_case:
            word |= (from_on(word, c'A') & ~from_on(word, c'Z' + 1)) >> 2
        state = mix(state ^ word)
    return state >> 12


cdef inline bint is_tidy(Text text, Py_ssize_t n) noexcept nogil:
    """Whether text is printable ASCII, and has no two spaces together."""
    cdef uint64_t word, spaces, odd = 0
    cdef Py_ssize_t i
    for i in range(0, max(n - 1, 1), 7):  # Each pair of bytes meets in some word.
        word = next_word(text + i, n - i)
        if n - i < 8:
            word |= c'x' * ONES << 8 * (n - i)
        spaces = ~from_on(word, 33) & 128 * ONES
        odd |= ~from_on(word, 32) & 128 * ONES | from_on(word, 127)
        odd |= spaces & spaces >> 8
    return odd == 0


cdef double hash_whole(int64_t value) noexcept nogil:
    cdef unsigned char[20] digits
    cdef uint64_t rest = -<uint64_t>value if value < 0 else <uint64_t>value
    cdef int start = 20
    while rest or start == 20:
        start -= 1
        digits[start] = c'0' + rest % 10
        rest //= 10
    if value < 0:
        start -= 1
        digits[start] = c'-'
    return hash_text(&digits[start], 20 - start, True)


def hash_key(str key):
    """Return the hash of a category's key or of a word."""
    cdef bytes data = key.encode("utf-8", "surrogatepass")
    return <double>hash_text(data, len(data), True)


cdef inline bint has_exponent(Text text, Py_ssize_t n) noexcept nogil:
    """Whether text may be an ID that has become the likes of 1.4E+18 or 1.4e18."""
    return text[n - 3] == c'+' or (text[1] in b".," and text[n - 3] in b"eE")


cdef inline Py_ssize_t key_length(Text text, Py_ssize_t n) noexcept nogil:
    """Return how much of trimmed text is its key but for case, or -1 if in doubt."""
    cdef Py_ssize_t i, start = text[0] == c'-'
    if n > LONGEST_KEY or text[0] in b"+ " or not is_tidy(text, n):
        return -1
    if n > 4 and is_digit(text[0]) and has_exponent(text, n):
        return -1
    if n > 1 and text[n - 1] == c'.' and is_letter(text[n - 2]):
        return n - 1
    if text[n - 1] == c'0':  # 12.0 and 12,00 are 12.
        i = start
        while i < n and is_digit(text[i]):
            i += 1
        if i > start and 2 <= n - i <= 3 and text[i] in b".," and text[i + 1] == c'0':
            return i
    return n


cdef class Keys(Scanner):
    """A base for scanners that go by the key of a text, unless it means missing."""

    cdef set _missing
    cdef uint8_t[FILTER_SIZE] _may_be_missing

    def __init__(self, missing, Py_ssize_t width):
        Scanner.__init__(self, width)
        self._missing = {hash_key(text) for text in missing}
        memset(self._may_be_missing, 0, FILTER_SIZE)
        for code in self._missing:
            self._may_be_missing[<int64_t>code & (FILTER_SIZE - 1)] = True

    cdef inline bint is_missing(self, int64_t code) except -1:
        if not self._may_be_missing[code & (FILTER_SIZE - 1)]:
            return False
        return <double>code in self._missing


cdef class Categories(Keys):
    """Gives each category its hash; or, if there are `codes`, what they map that to.

    One that `codes` lacks goes to `read_cell`, or is missing if `is_closed`.
    """

    cdef bint _keep_case
    cdef public dict codes
    cdef public bint is_closed

    def __init__(self, missing, bint keep_case):
        Keys.__init__(self, missing, 1)
        self._keep_case = keep_case

    cdef bint text(self, Text text, Py_ssize_t n, double* out) except -1:
        while n and text[n - 1] == c' ':
            n -= 1
        while n and text[0] == c' ':
            text, n = text + 1, n - 1
        if n == 0 or (n := key_length(text, n)) < 0:
            return False
        cdef int64_t code = hash_text(text, n, False)
        if self.is_missing(code):
            return True
        return self._put(hash_text(text, n, True) if self._keep_case else code, out)

    cdef bint number(self, double value, double* out) except -1:
        if value != floor(value) or fabs(value) >= 2.0 ** 53:
            return False
        return self.whole(<int64_t>value, out)

    cdef bint whole(self, int64_t value, double* out) except -1:
        cdef double code = hash_whole(value)
        return self.is_missing(<int64_t>code) or self._put(code, out)

    cdef inline bint _put(self, double code, double* out) except -1:
        if self.codes is None:
            out[0] = code
            return True
        found = self.codes.get(code)
        out[0] = NAN if found is None else <double>found
        return found is not None or self.is_closed


cdef class Words(Keys):
    """Gives the hashes of a text's first `width` distinct words and marks."""

    cdef bint text(self, Text text, Py_ssize_t n, double* out) except -1:
        cdef Py_ssize_t i, length
        n = min(n, LONGEST_TEXT)
        for i in range(n):
            if text[i] > 126 or (text[i] < 32 and not 9 <= text[i] <= 13):
                return False
        length = key_length(text, n)
        if length < 0 and n <= LONGEST_KEY or text[n - 1] == c' ':
            return False  # Tidied, it may turn out to mean missing.
        if length < 0 or not self.is_missing(hash_text(text, length, False)):
            split(text, n, out, self.width)
        return True

    def hash_words(self, str text):
        """Like the scan, for folded text whose marks beyond ASCII stand apart."""
        cdef bytes data = text.encode("utf-8", "surrogatepass")
        cdef double[::1] out = memoryview(bytearray(8 * self.width)).cast("d")
        cdef Py_ssize_t count = split(data, len(data), &out[0], self.width)
        return tuple([out[i] for i in range(count)])


cdef inline bint is_in_word(unsigned char c) noexcept nogil:
    return is_letter(c) or is_digit(c) or c > 127


cdef Py_ssize_t split(
    Text text, Py_ssize_t n, double* out, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t start = 0, stop, place, count = 0
    cdef double code
    while start < n and count < width:
        stop = start + 1
        if is_in_word(text[start]):
            while stop < n and is_in_word(text[stop]):
                stop += 1
        if text[start] > 32:
            code = hash_text(text + start, stop - start, False)
            place = 0
            while place < count and out[place] != code:
                place += 1
            if place == count:
                out[count] = code
                count += 1
        start = stop
    return count


cdef class Phrases(Words):
    """Gives what `whole_text` does, and then the words."""

    cdef Categories _whole_text

    def __init__(self, missing, Py_ssize_t width, Categories whole_text not None):
        Words.__init__(self, missing, width)
        self._whole_text = whole_text

    cdef bint text(self, Text text, Py_ssize_t n, double* out) except -1:
        if not self._whole_text.text(text, n, out):
            return False
        if out[0] == out[0]:
            split(text, n, out + 1, self.width - 1)
        return True
