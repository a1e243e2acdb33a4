# JSON's tokens, as the json module reads them (so NaN and Infinity are numbers).
#
# Each function takes a pointer to a token and returns one past it, or NULL with the fault noted
# in the cursor. The text is followed by zero bytes, which no token accepts, so nothing here
# compares a pointer with the end.

from libc.math cimport INFINITY, NAN, ldexp
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

include "../../_utils/_bits.pxi"

cdef extern from *:
    """
    #include <charconv>
    #include <cstdlib>
    static bool library_double(const uint8_t* start, const uint8_t* stop, double* value) {
        const char *first = (const char*)start, *last = (const char*)stop;
    #ifdef __cpp_lib_to_chars
        return std::from_chars(first, last, *value).ec == std::errc();
    #else
        char* end;
        *value = std::strtod(first, &end);
        return end == last;  // not so in a locale with a decimal comma
    #endif
    }
    """
    bint library_double(const uint8_t*, const uint8_t*, double*) noexcept nogil
    bint likely(bint) noexcept nogil  # keeps a branch, which lets the processor run ahead

ctypedef const uint8_t* Text

cdef enum:
    PADDING = 32  # zero bytes that must follow the text

cpdef enum:
    MAX_NESTING = 200

cpdef enum:
    SOUND, BAD_VALUE, BAD_KEY, NO_COLON, NO_COMMA, BAD_STRING, BAD_ENCODING, TOO_DEEP, NO_RECORD

cdef enum:
    MAX_DECIMALS = 64

cdef struct Cursor:
    Text fault_at
    int fault
    bint irregular  # sound JSON, but not in a form that the scanner turns into columns

# 10**-k is a little over RECIPROCAL[k] * 2**-64 * SCALE[k] / 4, with the top bit set.
cdef uint64_t RECIPROCAL[MAX_DECIMALS + 1]
cdef double SCALE[MAX_DECIMALS + 1]
cdef double HALVED[64]
cdef uint64_t TENS[9]

# An automaton for arrays of plain decimals, which is what polygons are. STEPS[byte] holds, six
# bits to a state, the state that the byte leads to; a state is the place of its own six bits.
cdef enum:
    UNUSUAL = 0
    CLOSED = 6
    BEFORE = 12
    MINUS = 18
    ZERO = 24
    WHOLE = 30
    POINT = 36
    DECIMALS = 42
    AFTER = 48
cdef uint64_t STEPS[256]


cdef fill_tables():
    cdef object power = 1
    for decimals in range(MAX_DECIMALS + 1):
        bits = (power - 1).bit_length()
        RECIPROCAL[decimals] = (<object>1 << 63 + bits) // power
        SCALE[decimals] = ldexp(1, 3 - bits)
        if decimals < 9:
            TENS[decimals] = power
        power *= 10
    for shift in range(64):
        HALVED[shift] = ldexp(1, -shift)
    space, digits, ended = b" \t\r\n", b"0123456789", (ZERO, WHOLE, DECIMALS, AFTER)
    for states, letters, following in (
        ((BEFORE,), space, BEFORE), ((BEFORE,), b"-", MINUS),
        ((BEFORE, MINUS), b"0", ZERO), ((BEFORE, MINUS), digits[1:], WHOLE),
        ((WHOLE,), digits, WHOLE), ((ZERO, WHOLE), b".", POINT),
        ((POINT, DECIMALS), digits, DECIMALS),
        (ended, space, AFTER), (ended, b",", BEFORE), (ended, b"]", CLOSED),
        ((CLOSED,), range(256), CLOSED),
    ):
        for state in states:
            for letter in letters:
                STEPS[letter] |= following << state


fill_tables()


cdef inline Text fail(Cursor* cursor, Text p, int fault) noexcept nogil:
    cursor.fault_at = p
    cursor.fault = fault
    return NULL


cdef inline Text skip_space(Text p) noexcept nogil:
    if likely(p[0] == c' ' and p[1] > c' '):
        return p + 1
    while p[0] <= c' ' and (p[0] == c' ' or p[0] == c'\n' or p[0] == c'\r' or p[0] == c'\t'):
        p += 1
    return p


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return <uint8_t>(byte - c'0') < 10


cdef inline bint starts_number(Text p) noexcept nogil:
    return is_digit(p[0]) or p[0] == c'-' or p[0] == c'N' or p[0] == c'I'


cdef inline uint64_t eight_digits(uint64_t word) noexcept nogil:
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FFULL
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFFULL
    return (word * 10000 + (word >> 32)) & 0xFFFFFFFFULL


cdef inline Text read_digits(Text p, uint64_t* total) noexcept nogil:
    """Append a run of digits to `total`, eight at a time. Past 19 digits it wraps round."""
    cdef uint64_t word, others
    while True:
        word = eight_bytes(p) ^ 0x3030303030303030ULL
        others = (word | (word + 0x7676767676767676ULL)) & 0x8080808080808080ULL
        if others:
            break
        total[0] = total[0] * 100000000 + eight_digits(word)
        p += 8
    cdef int count = low_zeros(others) >> 3
    total[0] = total[0] * TENS[count] + eight_digits(word << 8 << 56 - 8 * count)
    return p + count


cdef inline bint scale_down(uint64_t digits, int64_t decimals, double* value) noexcept nogil:
    """Set `value` to digits / 10**decimals, correctly rounded, or return False if unsure.

    The exact product lies in [low, low + 2). Rounding is monotone, so where both ends round to
    the same double, so does the product.
    """
    if digits == 0:
        value[0] = 0
        return True
    cdef int shift = top_zeros(digits)
    cdef int64_t low = high_product(digits << shift, RECIPROCAL[decimals]) >> 2
    value[0] = <double>low * (SCALE[decimals] * HALVED[shift])
    return <double>low == <double>(low + 2)


cdef Text read_constant(Cursor* cursor, Text p, double* value) noexcept nogil:
    if memcmp(p, b"NaN", 3) == 0:
        value[0] = NAN
        return p + 3
    cdef bint negative = p[0] == c'-'
    if memcmp(p + negative, b"Infinity", 8) == 0:
        value[0] = -INFINITY if negative else INFINITY
        return p + negative + 8
    return fail(cursor, p, BAD_VALUE)


cdef inline Text check_number(Cursor* cursor, Text start, double* value) noexcept nogil:
    cdef bint negative = start[0] == c'-', whole = True, shrinks
    cdef Text p = start
    if not likely(is_digit(p[0])):
        p += negative
        if not is_digit(p[0]):
            return read_constant(cursor, start, value)
    cdef Text mark = p
    cdef uint64_t digits = 0
    cdef int64_t length = 0, decimals = 0, exponent = 0
    if p[0] == c'0':
        p += 1
    else:
        while is_digit(p[0]):  # few, as a rule
            digits = digits * 10 + (p[0] - c'0')
            p += 1
        length = p - mark
    if p[0] == c'.':
        whole = False
        mark = p + 1
        if memcmp(mark, b"0,", 2) == 0:  # a whole number written as a float
            digits *= 10
            p += 2
        else:
            p = read_digits(mark, &digits)
        decimals = p - mark
        if decimals == 0:
            return fail(cursor, p, BAD_VALUE)
        length += decimals
        if length > 19 and length == decimals:
            while mark[0] == c'0':
                mark += 1
                length -= 1
    if p[0] | 32 == c'e':
        whole = False
        shrinks = p[1] == c'-'
        p += 1 + (shrinks or p[1] == c'+')
        if not is_digit(p[0]):
            return fail(cursor, p, BAD_VALUE)
        while is_digit(p[0]):
            exponent = min(exponent * 10 + (p[0] - c'0'), <int64_t>1 << 50)
            p += 1
        decimals += exponent if shrinks else -exponent
    if whole and length <= 15:  # exact as it is; "-0" is the integer 0
        value[0] = -<int64_t>digits if negative else <int64_t>digits
    elif length <= 19 and 0 <= decimals <= MAX_DECIMALS and scale_down(digits, decimals, value):
        if negative:
            value[0] = -value[0]
    elif not library_double(start, p, value):
        cursor.irregular = True
    return p


cdef Text skip_number(Cursor* cursor, Text p) noexcept nogil:
    cdef double unused
    cdef bint irregular = cursor.irregular
    p = check_number(cursor, p, &unused)
    cursor.irregular = irregular  # a number that is not wanted may be out of range
    return p


cdef inline Text skip_decimals(Text p) noexcept nogil:
    """Pass the inside and the end of an array of plain decimals; NULL if it is anything else."""
    cdef uint64_t state = BEFORE
    cdef int index
    while state & 63 > CLOSED:
        for index in range(8):
            state = STEPS[p[index]] >> (state & 63)
        p += 8
    if state & 63 == UNUSUAL:
        return NULL
    p -= 8
    while p[0] != c']':
        p += 1
    return p + 1


cdef inline Text skip_plain(Text p) noexcept nogil:
    """Pass the bytes that stand for themselves in a string, eight at a time."""
    cdef uint64_t word, special, ones = 0x0101010101010101ULL
    while True:
        word = eight_bytes(p)
        # The lowest byte to get its top bit set is the first control, quote, \ or non-ASCII.
        special = word | (word - 32 * ones) | ((word ^ 34 * ones) - ones)
        special = (special | ((word ^ 92 * ones) - ones)) & 128 * ones
        if special:
            return p + (low_zeros(special) >> 3)
        p += 8


cdef Text skip_escape(Cursor* cursor, Text p) noexcept nogil:
    cdef int index
    if p[1] in b'"\\/bfnrt':
        return p + 2
    if p[1] != c'u':
        return fail(cursor, p, BAD_STRING)
    for index in range(2, 6):
        if not (is_digit(p[index]) or c'a' <= p[index] | 32 <= c'f'):
            return fail(cursor, p, BAD_STRING)
    return p + 6


cdef Text skip_utf8(Cursor* cursor, Text p) noexcept nogil:
    cdef int index, length = 2 if p[0] < 0xE0 else 3 if p[0] < 0xF0 else 4
    cdef bint overlong = (p[0] == 0xE0 and p[1] < 0xA0) or (p[0] == 0xF0 and p[1] < 0x90)
    if not 0xC2 <= p[0] <= 0xF4 or overlong or (p[0] == 0xF4 and p[1] > 0x8F):
        return fail(cursor, p, BAD_ENCODING)
    for index in range(1, length):
        if p[index] & 0xC0 != 0x80:
            return fail(cursor, p, BAD_ENCODING)
    return p + length


cdef Text skip_string(Cursor* cursor, Text p) noexcept nogil:
    p += 1
    while p:
        p = skip_plain(p)
        if p[0] == c'"':
            return p + 1
        if p[0] < 32:
            return fail(cursor, p, BAD_STRING)
        p = skip_escape(cursor, p) if p[0] == c'\\' else skip_utf8(cursor, p)
    return NULL


cdef inline Text skip_colon(Cursor* cursor, Text p) noexcept nogil:
    if p[0] != c':':
        p = skip_space(p)
        if p[0] != c':':
            return fail(cursor, p, NO_COLON)
    return skip_space(p + 1)


cdef inline Text next_item(Cursor* cursor, Text p, uint8_t closer, bint* more) noexcept nogil:
    """After an item: pass the comma, or else the closing bracket. NULL is handed on."""
    more[0] = False
    if not p:
        return NULL
    if p[0] != c',':
        p = skip_space(p)
        if p[0] != c',':
            return p + 1 if p[0] == closer else fail(cursor, p, NO_COMMA)
    more[0] = True
    return skip_space(p + 1)


cdef inline Text first_item(Text p, uint8_t closer, bint* more) noexcept nogil:
    """At an opening bracket: pass it, and the closing one if there are no items."""
    p = skip_space(p + 1)
    more[0] = p[0] != closer
    return p + (not more[0])


cdef Text skip_key(Cursor* cursor, Text p) noexcept nogil:
    if p[0] != c'"':
        return fail(cursor, p, BAD_KEY)
    p = skip_string(cursor, p)
    return skip_colon(cursor, p) if p else NULL


cdef Text skip_value(Cursor* cursor, Text p, int depth) noexcept nogil:
    cdef bint more
    cdef uint8_t closer = p[0] + 2
    cdef Text after
    if p[0] == c'"':
        return skip_string(cursor, p)
    if p[0] == c'[' or p[0] == c'{':
        if depth >= MAX_NESTING:
            return fail(cursor, p, TOO_DEEP)
        after = skip_decimals(p + 1) if p[0] == c'[' else NULL
        if after:
            return after
        p = first_item(p, closer, &more)
        while more:
            if closer == c'}':
                p = skip_key(cursor, p)
            if p:
                p = skip_value(cursor, p, depth + 1)
            p = next_item(cursor, p, closer, &more)
        return p
    if memcmp(p, b"null", 4) == 0 or memcmp(p, b"true", 4) == 0:
        return p + 4
    if memcmp(p, b"false", 5) == 0:
        return p + 5
    return skip_number(cursor, p)


cdef Text checked(const uint8_t[::1] padded, Py_ssize_t start) except NULL:
    cdef Py_ssize_t index, length = padded.shape[0] - PADDING
    if not 0 <= start <= length:
        raise ValueError("the start lies outside the text")
    for index in range(PADDING):
        if padded[length + index]:
            raise ValueError("the text must be followed by zero bytes")
    return &padded[0]
