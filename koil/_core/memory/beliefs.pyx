"""A Gaussian belief about each token's effect, in each lane."""

import numpy as np

from koil._core.arrays import empty, zeros
from koil._core.simd import current_path
from koil._core.state import read_array, read_count

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from koil._core.memory.directory cimport ABSENT, Entry
from koil._core.memory.hedge cimport Likelihood, likelihood
from koil._core.memory.lanes cimport (
    N_LANES,
    PREFETCH,
    Evidence,
    Prior,
    Token,
    accumulate,
    recall_tokens,
    recall_tokens_wide,
    revise_tokens,
    revise_tokens_wide,
)

cdef enum:
    ADAPTATION_PERIOD = 64

# A prior's curvature starts from the inertia, and keeps this share each period.
cdef float INERTIA = 0.2, CURVATURE_KEPT = 0.998
cdef float LONGEST_STEP = 0.5, MOST_SHRUNK = 300, MOST_GROWN = 30
# Dividing a lesson out leaves at least this share of a row's certainty.
cdef double LEAST_LEFT = 0.5


cdef void* address(array):
    return <void*> <size_t> array.ctypes.data


@cython.final
cdef class Beliefs:
    """Assumed-density probit regression on tokens, with a learned prior by family.

    `variances` has the first priors: a row for each family, a column for each lane.
    """

    def __init__(self, *, capacity, variances, n_effects, most_tokens):
        self.directory = Directory(capacity)
        self.n_effects = n_effects
        self.first_variances = np.array(variances, np.float32)
        self.is_wide = current_path() != "portable"
        self.arrays = {
            "tokens": zeros((most_tokens, sizeof(Token)), np.uint8),
            "beliefs": zeros((most_tokens, 2, N_LANES), np.float32),
            "effects": zeros((n_effects, 2, N_LANES), np.float32),
            "evidence": empty((self.directory.capacity, 2, N_LANES), np.float32),
            "priors": zeros((len(variances), 5, N_LANES), np.float32),
        }
        self.work.tokens = <Token*> address(self.arrays["tokens"])
        self.work.beliefs = <Gaussian*> address(self.arrays["beliefs"])
        self.work.effects = <Gaussian*> address(self.arrays["effects"])
        self.work.evidence = <Evidence*> address(self.arrays["evidence"])
        self.work.priors = <Prior*> address(self.arrays["priors"])
        for family in range(len(variances)):
            self.reset_prior(family)

    def set_fading(self, rates):
        """Set each family's rate for each epoch, in each lane."""
        self.arrays["priors"][:, 4] = rates

    cdef void recall(self, uint32_t epoch) noexcept nogil:
        """Find the beliefs about the tokens in `work`, and add them up."""
        cdef Token* tokens = self.work.tokens
        cdef Py_ssize_t i, slot, n = self.work.n_tokens
        cdef const Entry* entries = &self.directory.entries[0]
        cdef const Evidence* evidence = self.work.evidence
        cdef int32_t age
        # `Directory.find` in passes, so that the cache's misses overlap.
        for i in range(n):
            self.directory.foresee(tokens[i].key)
        for i in range(n):
            tokens[i].slot = slot = self.directory.guess(tokens[i].key)
            PREFETCH(entries + max(slot, 0))
            PREFETCH(evidence + max(slot, 0))
        for i in range(n):
            slot = self.directory.confirmed(tokens[i].key, tokens[i].slot)
            age = 0 if slot == ABSENT else <int32_t> (epoch - entries[slot].stamp)
            tokens[i].slot, tokens[i].age = slot, max(age, 0)

        memset(self.work.effects, 0, self.n_effects * sizeof(Gaussian))
        if self.is_wide:
            recall_tokens_wide(&self.work)
        else:
            recall_tokens(&self.work)
        cdef Gaussian total = self.work.effects[0]
        for i in range(1, self.n_effects):
            accumulate(&total, &self.work.effects[i], 1.0)
        self.total = total

    cdef void learn(self, uint32_t epoch, int y, double weight) noexcept nogil:
        """Revise the beliefs that were recalled last; by a negative weight, undo."""
        cdef double sign = 2.0 * y - 1.0, variance, scale, curvature, copies
        cdef Likelihood fit
        cdef Py_ssize_t i
        for i in range(N_LANES):
            variance = self.total.variance[i]
            scale = 1.0 / sqrt(1.0 + variance)
            fit = likelihood(sign * self.total.mean[i] * scale)
            curvature = fit.curvature * scale * scale
            # As many copies of the label's Gaussian approximation as its weight.
            copies = 1.0 + (weight - 1.0) * curvature * variance
            copies = weight / (copies if weight > 0 else max(copies, LEAST_LEFT))
            self.work.surprise.slope[i] = <float> (copies * sign * fit.hazard * scale)
            self.work.surprise.curvature[i] = <float> (copies * curvature)

        cdef Token* token
        cdef Entry* entry
        cdef bint is_back
        for i in range(self.work.n_tokens):
            token = &self.work.tokens[i]
            # A token before this one may have taken its slot, or have the same key.
            if (
                token.slot == ABSENT
                or self.directory.entries[token.slot].key != token.key
            ):
                token.slot = self.directory.find(token.key)
            if weight < 0:
                continue
            is_back = token.slot != ABSENT
            if not is_back:
                token.slot = self.directory.admit(token.key)
            self.directory.credit(token.slot, is_back, y)
            entry = &self.directory.entries[token.slot]
            entry.stamp = max(entry.stamp, epoch)
        if self.is_wide:
            revise_tokens_wide(&self.work)
        else:
            revise_tokens(&self.work)
        self.n_lessons += 1
        if self.n_lessons % ADAPTATION_PERIOD == 0:
            self.adapt_priors()

    cdef void add_evidence(
        self, uint64_t key, uint32_t epoch, float shift, float precision
    ) noexcept nogil:
        """Add the same to a token's evidence in every lane."""
        cdef Py_ssize_t lane, slot = self.directory.find(key)
        cdef bint is_back = slot != ABSENT
        if not is_back:
            slot = self.directory.admit(key)
            memset(&self.work.evidence[slot], 0, sizeof(Evidence))
        self.directory.credit(slot, is_back, False)
        self.directory.entries[slot].stamp = epoch
        for lane in range(N_LANES):
            self.work.evidence[slot].shift[lane] += shift
            self.work.evidence[slot].precision[lane] += precision

    cdef void clear_evidence(self, uint64_t key) noexcept nogil:
        cdef Py_ssize_t slot = self.directory.find(key)
        if slot != ABSENT:
            memset(&self.work.evidence[slot], 0, sizeof(Evidence))

    cdef void reset_prior(self, Py_ssize_t family) noexcept nogil:
        cdef Prior* prior = &self.work.priors[family]
        cdef Py_ssize_t lane
        for lane in range(N_LANES):
            prior.variance[lane] = self.first_variances[family, lane]
            prior.precision[lane] = <float> 1.0 / prior.variance[lane]
            prior.slope[lane] = prior.curvature[lane] = 0.0

    cdef void adapt_priors(self) noexcept nogil:
        """Take a Newton step in the logarithm of each variance, but for the bias's."""
        cdef Py_ssize_t family, lane
        cdef Prior* prior
        cdef float step, first, variance, two = 2.0
        for family in range(self.first_variances.shape[0]):
            prior = &self.work.priors[family]
            for lane in range(N_LANES):
                step = prior.slope[lane] / (prior.curvature[lane] + INERTIA)
                step = min(max(step, -LONGEST_STEP), LONGEST_STEP) if family else 0
                variance = prior.variance[lane] * ((two + step) / (two - step))
                first = self.first_variances[family, lane]
                variance = min(max(variance, first / MOST_SHRUNK), first * MOST_GROWN)
                prior.variance[lane] = variance
                prior.precision[lane] = <float> 1.0 / variance
                prior.slope[lane] = 0.0
                prior.curvature[lane] *= CURVATURE_KEPT

    def get_state(self):
        return self.directory.get_state() | {
            "evidence": self.arrays["evidence"][:self.directory.size].copy(),
            "priors": self.arrays["priors"][:, [0, 2, 3]],
            "n_lessons": self.n_lessons,
        }

    def set_state(self, state):
        self.directory.set_state(state)
        size, n_families = self.directory.size, len(self.first_variances)
        evidence = read_array(state, "evidence", (size, 2, N_LANES), np.float32)
        priors = read_array(state, "priors", (n_families, 3, N_LANES), np.float32)
        if (evidence[:, 1] < 0).any() or (np.abs(evidence) > 1e15).any():
            raise ValueError("The saved 'evidence' is impossible.")
        variances, curvatures = priors[:, 0], priors[:, 2]
        if ((variances < 1e-12) | (variances > 1e4) | (curvatures < 0)).any():
            raise ValueError("The saved 'priors' are impossible.")
        self.arrays["evidence"][:size] = evidence
        self.arrays["priors"][:, [0, 2, 3]] = priors
        self.arrays["priors"][:, 1] = 1 / variances
        self.n_lessons = read_count(state, "n_lessons")
