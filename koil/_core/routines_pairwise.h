/* The passes over the buffers in a KOIL step; routines_body.h includes it. */

/* The place of the largest of n > 0 values, the first if several tie. With a NaN among
 * them it is some place below n. */
TARGET static ptrdiff_t ROUTINE(first_largest)(const double *values, ptrdiff_t n)
{
    double largest = values[0], lanes[LANES];
    ptrdiff_t i = 0;

    if (n >= LANES) {
        VECTOR even = LOAD(values), odd = LOAD(values + n - LANES);

        for (; i + 2 * LANES <= n; i += 2 * LANES) {
            even = VECTOR_MAX(even, LOAD(values + i));
            odd = VECTOR_MAX(odd, LOAD(values + i + LANES));
        }
        even = VECTOR_MAX(even, LOAD(values + (i + LANES <= n ? i : 0)));
        even = VECTOR_MAX(even, odd);
        memcpy(lanes, &even, sizeof lanes);
        for (int lane = 0; lane < LANES; lane++)
            largest = lanes[lane] > largest ? lanes[lane] : largest;
    } else
        for (; i < n; i++)
            largest = values[i] > largest ? values[i] : largest;

    /* A branch for each vector would be mispredicted where one for 64 values is not. */
    for (i = 0; i < n; i += 64) {
        const ptrdiff_t count = n - i < 64 ? n - i : 64;
        uint64_t found = 0;
        ptrdiff_t j = 0;

        for (; j + LANES <= count; j += LANES)
            found |= (uint64_t)VECTOR_EQUAL(LOAD(values + i + j), BROADCAST(largest)) << j;
        for (; j < count; j++)
            found |= (uint64_t)(values[i + j] == largest) << j;
        if (found)
            return i + (ptrdiff_t)lowest_bit(found);
    }
    return 0;
}

/* out = start + the sum of factors[k] times rows[k], rounded as by add_multiple for each
 * row in turn. Reading them side by side hides the wait for memory. out may be start. */
TARGET static void ROUTINE(add_multiples)(double *out, const double *start, ptrdiff_t n,
                                          const double *const *rows, const double *factors,
                                          ptrdiff_t n_rows)
{
    ptrdiff_t i = 0;

    for (; i + KOIL_TILE <= n; i += KOIL_TILE) {
        VECTOR sums[VECTORS_PER_TILE];

        EACH_VECTOR sums[v] = LOAD(start + i + v * LANES);
        for (ptrdiff_t k = 0; k < n_rows; k++)
            EACH_VECTOR sums[v] = VECTOR_MULADD(BROADCAST(factors[k]),
                                                LOAD(rows[k] + i + v * LANES), sums[v]);
        EACH_VECTOR((VECTOR *)(out + i))[v] = sums[v];
    }
    for (ptrdiff_t j = i; j < n; j++)
        out[j] = start[j];
    for (ptrdiff_t k = 0; k < n_rows && i < n; k++)
        ROUTINE(add_multiple)(out + i, rows[k] + i, n - i, factors[k]);
}
