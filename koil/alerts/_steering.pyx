"""Where the threshold stands: a quantile of recent rows, steered by its own errors.

A false-positive rate is a share of the negatives, whose labels may come late or never.
Where scores give probabilities, a row therefore counts at once or not, by a guess, and
its label only puts that guess right. Other rows count when their labels come, or in a
flood at once, as negatives.
"""

from libc.math cimport INFINITY, ceil, erfc, exp, exp2, isfinite, log, rint, sqrt
from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint64_t
from libc.string cimport memmove

import numpy as np

from koil._labels import check_scores

cdef enum:
    # The threshold moves after each block of rows and is a quantile of the last blocks.
    BLOCKS_KEPT = 20
    MIN_BLOCK_ROWS = 1000
    MIN_BLOCK_ALERTS = 10

    # Once the scores have moved beyond chance, it hurries: few blocks, and short ones.
    HURRIED_BLOCKS = 200
    HURRIED_BLOCKS_USED = 2
    HURRIED_SPEED = 5
    SURGE = 4  # times the rows that should be above the quantile

    # These are in units of the alerts that one whole block should raise.
    KEYS_KEPT = 10  # of a block's highest; lower ones cannot reach the quantile
    BURST = 3  # ends a block early, so that the threshold meets a jump in the scores
    HALVING_EXCESS = 4  # halves the rate aimed at
    MAX_EXCESS = 20  # pauses the alerts
    MAX_SHORTFALL = 10  # is forgiven beyond this, and taken for a fall in the scores

    # Guesses may hide part of a flood, so it is met sooner.
    GUESSED_BURST = 2
    GUESSED_MAX_EXCESS = 12

    # What late labels show is repaid slowly, lest the threshold swing.
    GUESSED_HALVING_EXCESS = 5
    MAX_LATE_HALVINGS = 2  # so that an old flood cannot silence what comes after
    MAX_LATE_SHORTFALL = 2

    # Scores that say nothing of chances may rise because of an attack, so it alerts.
    MAX_UNEXPLAINED = 100

# How a score may give the chance of a positive.
cdef enum Link:
    PROBIT
    LOGIT
    PROBABILITY
    NO_CHANCE  # in a flood; it also counts those before

cdef double MAX_HURRIED_DELAY = 0.1  # of a block's rows
# A row this sure to be positive stays as it was guessed in the quantile, or an attack
# would silence itself by being presumed negative before its reports came.
cdef double SURE = 0.9

# Multiples of an irrational number, modulo 1, stay evenly spread at any length.
cdef uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15ULL
cdef uint64_t ROOT_TWO = 0x6A09E667F3BCC909ULL


cdef inline double spread(int64_t row, uint64_t step) noexcept:
    return <uint64_t>row * step / 2.0**64


cdef struct Key:
    double score
    double tie_breaker


cdef Key ABOVE_ALL = Key(INFINITY, 0)


cdef inline Key key_of(double score, int64_t row) noexcept:
    return Key(score + 0.0, spread(row, GOLDEN_RATIO))


cdef inline bint is_above(Key a, Key b) noexcept:
    return a.score > b.score or (a.score == b.score and a.tie_breaker > b.tie_breaker)


cdef write_key(Key key):
    return None if key.score == INFINITY else [key.score, key.tie_breaker]


cdef Key read_key(pair) except *:
    if pair is None:
        return ABOVE_ALL
    score, tie_breaker = check_scores(pair)
    return Key(score, tie_breaker)


cdef inline int check_score(double score) except -1:
    if not isfinite(score):
        raise ValueError(f"The score is {score}: not finite.")
    return 0


cdef inline double chance(double score, int link) noexcept:
    if link == PROBIT:
        return erfc(-score * sqrt(0.5)) / 2
    if link == LOGIT:
        return 1 / (1 + exp(-score))
    return min(max(score, 0.0), 1.0) if link == PROBABILITY else 0.0


cdef inline bint is_guessed_negative(double score, int link, int64_t row) noexcept:
    return spread(row + 1, ROOT_TWO) >= chance(score, link)


cdef class Block:
    """A run of counted rows, of which the highest keys are kept, in falling order."""

    cdef int64_t first_row, n_rows, n_alerts
    cdef Py_ssize_t n_keys, capacity
    cdef Key* keys
    cdef double[:, ::1] storage

    def __init__(self, Py_ssize_t capacity, int64_t first_row):
        self.capacity, self.first_row = capacity, first_row
        self.storage = np.empty((capacity, 2))
        self.keys = <Key*>&self.storage[0, 0]

    cdef Py_ssize_t count_above(self, Key key) noexcept:
        cdef Py_ssize_t low = 0, high = self.n_keys, middle
        while low < high:
            middle = (low + high) // 2
            if is_above(self.keys[middle], key):
                low = middle + 1
            else:
                high = middle
        return low

    cdef void insert(self, Key key) noexcept:
        if self.n_keys == self.capacity:
            if not is_above(key, self.keys[self.n_keys - 1]):
                return
            self.n_keys -= 1
        cdef Py_ssize_t i = self.count_above(key)
        memmove(self.keys + i + 1, self.keys + i, (self.n_keys - i) * sizeof(Key))
        self.keys[i] = key
        self.n_keys += 1

    cdef void remove(self, Key key) noexcept:
        cdef Py_ssize_t i = self.count_above(key)
        if i and (i == self.n_keys or self.keys[i].score != key.score):
            i -= 1  # the caller may not know the row, and so its tie-breaker
        if i < self.n_keys and self.keys[i].score == key.score:
            self.n_keys -= 1
            memmove(self.keys + i, self.keys + i + 1, (self.n_keys - i) * sizeof(Key))

    cdef dict get_state(self):
        keys = np.asarray(self.storage)[: self.n_keys][::-1]
        return {
            "first_row": self.first_row,
            "n_rows": self.n_rows,
            "n_alerts": self.n_alerts,
            "scores": keys[:, 0].tolist(),
            "tie_breakers": keys[:, 1].tolist(),
        }

    cdef int set_state(self, state) except -1:
        self.first_row = state.get("first_row", self.first_row)
        self.n_rows, self.n_alerts = state["n_rows"], state["n_alerts"]
        if not (0 <= self.n_rows < 2**56 and 0 <= self.n_alerts < 2**56):
            raise ValueError("a block's counts are impossible")
        keys = check_scores(state["scores"]), check_scores(state["tie_breakers"])
        for score, tie_breaker in zip(*keys, strict=True):
            self.insert(Key(score, tie_breaker))
        return 0


cdef Key quantile(list blocks, double share):
    """The key that this share of rows like those of `blocks` will be above."""
    cdef Key* heads[BLOCKS_KEPT]
    cdef Key* ends[BLOCKS_KEPT]
    cdef Py_ssize_t i, best, n = 0
    cdef int64_t n_rows = 0
    cdef Block block
    cdef Key key = ABOVE_ALL
    for block in blocks:
        n_rows += block.n_rows
        if block.n_keys:
            heads[n], ends[n] = block.keys, block.keys + block.n_keys
            n += 1
    # A new row beats the k-th highest of n with probability k / (n + 1).
    cdef double k = max(rint(share * (n_rows + 1)), 1)
    while k > 0 and n:
        best = 0
        for i in range(1, n):
            if is_above(heads[i][0], heads[best][0]):
                best = i
        key = heads[best][0]
        heads[best] += 1
        if heads[best] == ends[best]:
            n -= 1
            heads[best], ends[best] = heads[n], ends[n]
        k -= 1
    return key


cdef class Steering:
    """Keeps the share `rate` of all rows, or of the negatives, above a threshold."""

    cdef readonly double rate
    cdef readonly bint of_negatives
    cdef readonly int64_t n_counted, n_alerts  # by labels, and not by guesses
    cdef int64_t n_rows, n_waiting

    # The quantile of recent keys, and the same corrected for past errors.
    cdef Key plain, steered
    cdef list blocks
    cdef Block open
    cdef int64_t block_rows, open_length, n_closed_rows, hurried_blocks
    cdef double unit
    cdef double excess  # of the blocks' alerts over those due
    cdef double late_excess  # found by labels after their blocks had closed

    cdef bint is_holding  # the last row, in case its label comes next
    cdef double held_score
    cdef bint held_alert

    cdef public bint probit
    cdef int64_t first_guessed, first_unguessed  # the latest run of guessed rows
    cdef int link  # by which they were guessed
    # Fading sums over labels: how much better each link foretells them than their rate.
    cdef double n_labels, n_positives
    cdef double leads[<int>NO_CHANCE]
    cdef double unexplained  # alerts beyond the usual, which no label has yet judged

    def __init__(self, double rate, bint of_negatives, bint probit):
        self.rate, self.of_negatives, self.probit = rate, of_negatives, probit
        self.block_rows = max(MIN_BLOCK_ROWS, round(MIN_BLOCK_ALERTS / rate))
        self.unit = rate * self.block_rows
        self.blocks = []
        self.open = self.new_block()
        self.steer()

    @property
    def threshold(self):
        return self.plain.score

    cpdef bint decide(self, double score) except -1:
        check_score(score)
        self.guess_held_row()
        cdef Key key = key_of(score, self.n_rows)
        cdef bint alerts = is_above(key, self.steered)
        self.n_rows += 1
        if self.of_negatives:
            self.is_holding, self.held_score, self.held_alert = True, score, alerts
            self.n_waiting += 1
            if not self.probit:
                usual = self.rate + self.n_positives / (self.n_labels + 1)
                self.unexplained = max(self.unexplained + alerts - usual, 0)
        else:
            self.n_counted += 1
            self.n_alerts += alerts
            self.add(key, alerts)
        return alerts

    cpdef int count(
        self, double score, bint alerted, bint is_positive, int64_t age, bint undo
    ) except -1:
        """Follow a label or take it back. A negative age stands for an unknown one."""
        check_score(score)
        if not self.of_negatives or age >= self.n_rows:
            return 0
        if age < 0 and not (undo or self.n_waiting):
            self.decide(score)  # a row that was decided elsewhere
        if age < 0:
            age = self.n_waiting - (not undo)  # as if labels came in order

        cdef int sign = -1 if undo else 1
        self.n_waiting = min(max(self.n_waiting - sign, 0), self.n_rows)
        if not is_positive:
            self.n_counted = max(self.n_counted + sign, 0)
            self.n_alerts = max(self.n_alerts + sign * alerted, 0)
        if not self.probit:
            self.judge_links(score, is_positive, sign)
            self.unexplained = max(self.unexplained - sign * alerted, 0)

        cdef int64_t row = self.n_rows - 1 - age
        if self.is_holding and age == 0 and not undo:
            self.is_holding = False
            return 0 if is_positive else self.add(key_of(score, row), self.held_alert)
        cdef int error
        if self.first_guessed <= row < self.first_unguessed:
            error = (not is_positive) - is_guessed_negative(score, self.link, row)
            if error:
                self.correct(row, score, alerted, sign * error)
        elif not is_positive and undo:
            self.late_excess -= alerted - self.rate
        elif not is_positive:
            self.add_late(key_of(score, row), alerted)
        return 0

    def run(
        self,
        const double[::1] scores,
        uint8_t[::1] alerts,
        Py_ssize_t n_earlier,
        const int64_t[::1] rows,
        const int64_t[::1] n_scored,
        const uint8_t[::1] is_positive,
        const int64_t[::1] ages,
        const uint8_t[::1] undo,
    ):
        """Fill in `alerts` past the earlier rows, with labels between the decisions."""
        cdef Py_ssize_t i = 0, row
        for row in range(n_earlier, len(scores) + 1):
            while i < len(rows) and n_earlier + n_scored[i] == row:
                self.count(
                    scores[rows[i]], alerts[rows[i]], is_positive[i], ages[i], undo[i]
                )
                i += 1
            if row < len(scores):
                alerts[row] = self.decide(scores[row])

    def compare(self, const double[::1] scores, uint8_t[::1] alerts):
        """Decide rows by the plain quantile, and count none of them."""
        cdef Py_ssize_t i
        self.guess_held_row()
        for i in range(len(scores)):
            alerts[i] = is_above(key_of(scores[i], self.n_rows + i), self.plain)
        self.n_rows += len(scores)

    # Guesses, and the labels that put them right

    cdef bint is_guessing(self) noexcept:
        return self.n_waiting > 0 and self.first_unguessed == INT64_MAX

    cdef int guess_held_row(self) except -1:
        if not self.is_holding:
            return 0
        self.is_holding = False
        cdef int64_t row = self.n_rows - 1
        # It takes more to start guessing than to go on, so that it seldom changes.
        if not self.is_guessing():
            self.start_guessing(row)
        elif not self.probit and (
            self.unexplained if self.link == NO_CHANCE else self.leads[self.link]
        ) <= 0:
            self.first_unguessed = row
        if self.is_guessing() and is_guessed_negative(self.held_score, self.link, row):
            self.add(key_of(self.held_score, row), self.held_alert)
        return 0

    cdef void start_guessing(self, int64_t row) noexcept:
        """By the best link if the labels bear it out, or else in a flood."""
        cdef int link, best = PROBIT
        if not self.probit:
            for link in range(<int>NO_CHANCE):
                if self.leads[link] > self.leads[best]:
                    best = link
            if self.leads[best] <= self.unit:
                if self.unexplained < MAX_UNEXPLAINED * self.unit:
                    return
                best = NO_CHANCE
        self.link, self.first_guessed, self.first_unguessed = best, row, INT64_MAX

    cdef void judge_links(self, double score, bint is_positive, int sign) noexcept:
        cdef double share = (self.n_positives + 1) / (self.n_labels + 2), ratio
        cdef int link
        for link in range(<int>NO_CHANCE):
            if is_positive:
                ratio = max(chance(score, link), 1e-6) / share
            else:
                ratio = max(1 - chance(score, link), 1e-6) / (1 - share)
            # A near draw goes to the link: a stream may long have no positive.
            self.leads[link] += sign * (log(ratio) + self.rate)
        self.n_positives = max(self.n_positives + sign * is_positive, 0)
        self.n_labels = max(self.n_labels + sign, self.n_positives)

    cdef Block find_block(self, int64_t row):
        """The block of a row; for a row older than all, the oldest."""
        cdef Block block = self.open
        cdef Py_ssize_t i = len(self.blocks)
        while i and row < block.first_row:
            i -= 1
            block = <Block>self.blocks[i]
        return block

    cdef void correct(
        self, int64_t row, double score, bint alerted, int change
    ) noexcept:
        """Count one row more, or one fewer, than was guessed."""
        cdef Block block = self.find_block(row)
        cdef bint is_sure = chance(score, self.link) >= SURE
        cdef bint is_in_quantile = row >= block.first_row and not is_sure
        if is_in_quantile and block is self.open:
            block.n_alerts = max(block.n_alerts + change * alerted, 0)
        else:
            self.late_excess += change * (alerted - self.rate)
        if is_in_quantile:
            block.n_rows = max(block.n_rows + change, 0)
            if change > 0:
                block.insert(key_of(score, row))
            else:
                block.remove(key_of(score, row))

    # Blocks, and the threshold that follows them

    cdef Block new_block(self):
        return Block(<Py_ssize_t>ceil(KEYS_KEPT * self.unit), self.n_rows)

    cdef double burst(self) noexcept:
        return self.unit * (GUESSED_BURST if self.is_guessing() else BURST)

    cdef int64_t delay(self) noexcept:
        """How many rows behind the stream the counts are."""
        return 0 if self.is_guessing() else self.n_waiting

    cdef int add_late(self, Key key, bint alerted) except -1:
        # Steering by an older threshold's decision would swing, so count today's.
        cdef bint alerts = is_above(key, self.steered)
        self.late_excess += <int>alerted - <int>alerts
        return self.add(key, alerts)

    cdef int add(self, Key key, bint alerted) except -1:
        self.open.insert(key)
        self.open.n_rows += 1
        self.open.n_alerts += alerted
        if self.open.n_rows >= self.open_length or self.open.n_alerts >= self.burst():
            self.close_block()
        return 0

    cdef int close_block(self) except -1:
        cdef Block block = self.open
        self.n_closed_rows += block.n_rows
        if self.delay() > MAX_HURRIED_DELAY * self.block_rows:
            self.hurried_blocks = 0  # a quick answer to old scores does more harm
        elif self.hurried_blocks:
            self.hurried_blocks -= 1
        elif self.shows_a_move(block):
            self.blocks, self.hurried_blocks = [], HURRIED_BLOCKS
        self.blocks.append(block)
        if len(self.blocks) > BLOCKS_KEPT:
            del self.blocks[0]
        self.excess += block.n_alerts - self.rate * block.n_rows
        self.excess += self.repay(block.n_rows)
        if self.excess < -MAX_SHORTFALL * self.unit:
            self.excess = -MAX_SHORTFALL * self.unit
            del self.blocks[: len(self.blocks) // 2]

        cdef double kept = exp2(-<double>block.n_rows / (BLOCKS_KEPT * self.block_rows))
        self.n_labels *= kept
        self.n_positives *= kept
        cdef int link
        for link in range(<int>NO_CHANCE):
            self.leads[link] *= kept
        self.open = self.new_block()
        return self.steer()

    cdef bint shows_a_move(self, Block block) noexcept:
        if self.n_closed_rows <= 2 * self.block_rows:
            return False  # the quantile itself is still unsure
        cdef Py_ssize_t n_above = block.count_above(self.plain)
        # Chance leaves none above about once in 20,000 blocks, and surges more seldom.
        if n_above == 0:
            return block.n_rows >= self.block_rows
        return n_above >= max(self.burst(), SURGE * self.rate * block.n_rows)

    cdef double repay(self, int64_t n_rows) noexcept:
        """The late excess to steer by now. Each delay's due of it halves the rate."""
        cdef double due = self.rate * (self.n_waiting + self.block_rows)
        cdef double least = -min(due, MAX_LATE_SHORTFALL * self.unit)
        if self.is_guessing():  # and reports give back the alerts presumed negative
            due = GUESSED_HALVING_EXCESS * self.unit
            least = -due
        cdef double owed = min(max(self.late_excess, least), MAX_LATE_HALVINGS * due)
        cdef double repaid = self.rate * n_rows * (1 - exp2(-owed / due))
        self.late_excess = owed - repaid
        return repaid

    cdef int steer(self) except -1:
        cdef double excess = self.excess / self.unit
        cdef double aim = self.rate / 2 ** (excess / HALVING_EXCESS)
        cdef Py_ssize_t n = HURRIED_BLOCKS_USED if self.hurried_blocks else BLOCKS_KEPT
        self.plain, self.steered = quantile(self.blocks, self.rate), ABOVE_ALL
        if excess < (GUESSED_MAX_EXCESS if self.is_guessing() else MAX_EXCESS):
            self.steered = quantile(self.blocks[max(len(self.blocks) - n, 0) :], aim)
        # The first blocks are short, and double, so that alerts start early.
        self.open_length = min(
            self.block_rows // (HURRIED_SPEED if self.hurried_blocks else 1),
            max(self.n_closed_rows, <int64_t>ceil(1 / self.rate)),
        )
        return 0

    def get_state(self):
        links = {
            "link": self.link,
            "other_leads": [self.leads[<int>LOGIT], self.leads[<int>PROBABILITY]],
            "unexplained": self.unexplained,
        }
        return ({} if self.probit and self.link == PROBIT else links) | {
            "probit": self.probit,
            "n_rows": self.n_rows,
            "n_waiting": self.n_waiting,
            "n_counted": self.n_counted,
            "n_alerts": self.n_alerts,
            "n_closed_rows": self.n_closed_rows,
            "guessed": [self.first_guessed, self.first_unguessed],
            "held": [self.held_score, self.held_alert] if self.is_holding else None,
            "judged": [self.n_labels, self.n_positives, self.leads[<int>PROBIT]],
            "excess": self.excess,
            "late_excess": self.late_excess,
            "hurried_blocks": self.hurried_blocks,
            # Labels change closed blocks, so these do not follow from them.
            "plain": write_key(self.plain),
            "steered": write_key(self.steered),
            "blocks": [(<Block>b).get_state() for b in [*self.blocks, self.open]],
        }

    def set_state(self, state):
        """Take what `get_state` gave. Earlier releases wrote fewer of the keys."""
        cdef Block block
        self.probit = state.get("probit", False)
        self.n_rows, self.n_waiting = state["n_rows"], max(state.get("n_waiting", 0), 0)
        self.n_counted, self.n_alerts = state["n_counted"], state["n_alerts"]
        self.first_guessed, self.first_unguessed = state.get("guessed", (0, 0))
        self.is_holding = bool(state.get("held"))
        self.held_score, self.held_alert = state.get("held") or (0, False)
        judged = [*state.get("judged", (0, 0, 0)), *state.get("other_leads", (0, 0))]
        self.n_labels, self.n_positives = judged[:2]
        self.leads = judged[2:]
        self.link, self.unexplained = state.get("link", 0), state.get("unexplained", 0)
        self.excess = state["excess"]
        self.late_excess = state.get("late_excess", 0)
        self.late_excess += state.get("open_late_excess", 0)
        self.hurried_blocks = state.get("hurried_blocks", 0)
        self.blocks = []
        for part in state["blocks"]:
            block = self.new_block()
            block.set_state(part)
            self.blocks.append(block)
        self.open = self.blocks.pop()
        n_closed_rows = self.n_counted - self.open.n_rows
        self.n_closed_rows = state.get("n_closed_rows", n_closed_rows)
        if not (
            self.n_waiting <= self.n_rows < 2**62
            and 0 <= self.n_closed_rows < 2**62
            and 0 <= self.n_counted < 2**62
            and 0 <= self.n_alerts < 2**62
            and self.open.n_rows <= self.n_rows + self.n_counted
            and len(self.blocks) <= BLOCKS_KEPT
            and self.excess >= -MAX_SHORTFALL * self.unit
            and isfinite(self.late_excess + self.held_score + sum(judged))
            and 0 <= self.link <= NO_CHANCE
            and 0 <= self.unexplained < INFINITY
            and 0 <= self.n_positives <= self.n_labels
            and 0 <= self.hurried_blocks <= HURRIED_BLOCKS
        ):
            raise ValueError("its counts contradict each other")
        self.steer()
        if "plain" in state:
            self.plain = read_key(state["plain"])
            self.steered = read_key(state["steered"])
