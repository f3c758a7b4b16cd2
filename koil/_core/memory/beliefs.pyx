"""A Gaussian belief about each token's effect, in each lane."""

import numpy as np

from koil._core.arrays import zeros
from koil._core.memory.directory import BYTES_A_SLOT
from koil._core.state import read_array, read_count

cimport cython
from libc.math cimport sqrt
from libc.string cimport memset

from koil._core.memory.directory cimport ABSENT, Entry
from koil._core.memory.hedge cimport Likelihood, likelihood
from koil._core.memory.lanes cimport PREFETCH, believe, fade, revise

cdef enum:
    ADAPTATION_PERIOD = 64
    WORTH_OF_A_POSITIVE = 8

cdef Evidence NO_EVIDENCE
memset(&NO_EVIDENCE, 0, sizeof(Evidence))

cdef float KNOB[8]
def set_knobs(values):
    for i, v in enumerate(values):
        KNOB[i] = v
set_knobs([0.998, 30, 300])


cdef void* address(array):
    return <void*> <size_t> array.ctypes.data


@cython.final
cdef class Beliefs:
    """Assumed-density probit regression on tokens, with a prior for each family.

    `variances` has a row for each family and a column for each lane.
    """

    def __init__(self, *, n_bytes, variances, inertia, most_tokens):
        capacity = max(n_bytes // (sizeof(Evidence) + BYTES_A_SLOT), 1)
        self.directory = Directory(capacity)
        self.first_variances = np.array(variances, np.float32)
        self.inertia = np.array(inertia, np.float32)
        self.arrays = {
            "evidence": zeros((capacity, 2, N_LANES), np.float32),
            "priors": zeros((len(variances), 4, N_LANES), np.float32),
            "tokens": zeros((most_tokens, sizeof(Token)), np.uint8),
            "slots": zeros((most_tokens,), np.int32),
            "recalled": zeros((most_tokens, 2, N_LANES), np.float32),
        }
        self.evidence = <Evidence*> address(self.arrays["evidence"])
        self.priors = <Prior*> address(self.arrays["priors"])
        self.tokens = <Token*> address(self.arrays["tokens"])
        self.slots = <int32_t*> address(self.arrays["slots"])
        self.recalled = <Gaussian*> address(self.arrays["recalled"])
        for family in range(len(variances)):
            self.reset_prior(family)

    def set_rates(self, rates):
        """Set how fast each lane fades, as a share for each epoch."""
        self.rates = list(rates)

    cdef void recall(self, uint32_t epoch) noexcept nogil:
        """Find the beliefs about the tokens at hand."""
        cdef Py_ssize_t i, slot
        cdef const Prior* prior
        cdef uint32_t stamp
        # A loop apart lets the cache's misses overlap.
        for i in range(self.n_tokens):
            slot = self.slots[i] = self.directory.find(self.tokens[i].key)
            PREFETCH(&self.evidence[max(slot, 0)])
        for i in range(self.n_tokens):
            slot, prior = self.slots[i], &self.priors[self.tokens[i].family]
            if slot == ABSENT:
                believe(&self.recalled[i], &NO_EVIDENCE, prior)
                continue
            believe(&self.recalled[i], &self.evidence[slot], prior)
            stamp = self.directory.entries[slot].stamp
            if stamp < epoch:
                fade(&self.recalled[i], prior, self.rates, <float> (epoch - stamp))

    cdef void learn(
        self, const Gaussian* total, uint32_t epoch, int y, double weight
    ) noexcept nogil:
        """Revise the beliefs just recalled, whose sum is `total`."""
        cdef double sign = 2.0 * y - 1.0, scale, curvature, copies
        cdef Likelihood fit
        cdef Py_ssize_t i, slot
        cdef const Token* token
        cdef Entry* entry
        for i in range(N_LANES):
            scale = 1.0 / sqrt(1.0 + total.variance[i])
            fit = likelihood(sign * total.mean[i] * scale)
            curvature = fit.curvature * scale * scale
            # As many copies of the label's Gaussian approximation as its weight.
            copies = weight / (1.0 + (weight - 1.0) * curvature * total.variance[i])
            self.surprise.slope[i] = <float> (copies * sign * fit.hazard * scale)
            self.surprise.curvature[i] = <float> (copies * curvature)

        for i in range(self.n_tokens):
            token, slot = &self.tokens[i], self.slots[i]
            # A token before this one may have taken its slot, or have the same key.
            if slot == ABSENT or self.directory.entries[slot].key != token.key:
                slot = self.directory.find(token.key)
            if slot == ABSENT:
                slot = self.directory.admit(token.key)
                self.directory.credit(slot, y * WORTH_OF_A_POSITIVE)
            else:
                self.directory.credit(slot, 1 + y * WORTH_OF_A_POSITIVE)
            entry = &self.directory.entries[slot]
            entry.stamp = max(entry.stamp, epoch)
            revise(
                &self.evidence[slot],
                &self.priors[token.family],
                &self.recalled[i],
                &self.surprise,
                token.weight,
            )
        self.n_lessons += 1
        if self.n_lessons % ADAPTATION_PERIOD == 0:
            self.adapt_priors()

    cdef void reset_prior(self, Py_ssize_t family) noexcept nogil:
        cdef Prior* prior = &self.priors[family]
        cdef Py_ssize_t lane
        for lane in range(N_LANES):
            prior.variance[lane] = self.first_variances[family, lane]
            prior.precision[lane] = <float> 1.0 / prior.variance[lane]
            prior.slope[lane] = prior.curvature[lane] = 0.0

    cdef void adapt_priors(self) noexcept nogil:
        """Take a Newton step in the logarithm of each prior's variance."""
        cdef Py_ssize_t family, lane
        cdef Prior* prior
        cdef float step, first, variance
        for family in range(self.first_variances.shape[0]):
            prior = &self.priors[family]
            for lane in range(N_LANES):
                step = prior.slope[lane] / (
                    prior.curvature[lane] + self.inertia[family, lane]
                )
                step = min(max(step, <float> -0.5), <float> 0.5)
                variance = prior.variance[lane] * (
                    (<float> 2.0 + step) / (<float> 2.0 - step)
                )
                first = self.first_variances[family, lane]
                variance = min(max(variance, first / KNOB[2]), first * KNOB[1])
                prior.variance[lane] = variance
                prior.precision[lane] = <float> 1.0 / variance
                prior.slope[lane] = 0.0
                prior.curvature[lane] *= KNOB[0]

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
        if (evidence[:, 1] < 0).any() or (np.abs(evidence) > 1e12).any():
            raise ValueError("The saved 'evidence' is impossible.")
        variances, curvatures = priors[:, 0], priors[:, 2]
        if ((variances < 1e-9) | (variances > 1e4) | (curvatures < 0)).any():
            raise ValueError("The saved 'priors' are impossible.")
        self.arrays["evidence"][:size] = evidence
        self.arrays["priors"][:, [0, 2, 3]] = priors
        self.arrays["priors"][:, 1] = 1 / variances
        self.n_lessons = read_count(state, "n_lessons")
