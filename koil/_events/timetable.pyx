"""What is learned when: the one place that puts events and labels in order.

Events and labels go in as they arrive, and `lessons` come out. That depends on no
score, so a whole batch can be planned before the model sees any of it.

*Presuming.* Most teams hear only of positives. Each of the ledger's lanes waits for one
quantile of the reports' delays, and then presumes its unlabelled events negative. So
both classes reach the model at the same pace. A report that comes after all outweighs
the presumption. Where negatives are labelled anyway, the lanes stand aside.

*Pacing.* An online learner takes a long run of one class for a change in the world.
So of a great many labels of one class at once, some are held for the other to come.
"""

import json
from enum import StrEnum

import numpy as np

from koil._core.state import read_array, read_count
from koil._events.delays import Delays
from koil._events.ledger import Change

cimport cython
from libc.math cimport INFINITY, NAN, erfc, sqrt
from libc.stdint cimport int64_t, uint8_t

from koil._events.ledger cimport (
    ALERT,
    BLOCKED,
    DIGEST,
    FLAGS,
    GONE,
    HELD_NEGATIVE,
    HELD_POSITIVE,
    N_FACTS,
    N_LANES,
    NEGATIVE,
    POSITIVE,
    PRESUMED,
    PROMISED,
    ROW,
    ROW_WIDTH,
    SCORE,
    SEGMENT,
    SUPPOSED,
    TAUGHT,
    TIME,
    TRACE_WIDTH,
    WAITING,
    WEIGHT,
    Ledger,
    Status,
    mix,
)

# What a lesson is for. COUNTS are those of the threshold, and of the rows learned.
cpdef enum Part:
    HISTORIES = 1
    BELIEFS = 2
    COUNTS = 4
    WHOLE = 7

cpdef enum:
    OUTWEIGH = 2  # as a factor: the event has been learned as negative too
    NO_LABEL = -1  # as a label: the event was blocked, so it can have none

# Keeping. An event is kept so long, or twice as long as the slowest label has taken.
cdef double SECONDS_KEPT = 120 * 86_400.0, ROWS_KEPT = 1e6
cdef Py_ssize_t MOST_EARLY = 100_000

# Presuming
cdef int VISITS_A_ROW = 8  # so that no row waits long while the lanes catch up
cdef double GROWTH = 0.5  # of a lane's wait, as time passes
cdef double GAPS_AWAITED = 1.5  # for the next delivery of reports
# The histories hear of a presumption only once nearly all reports would have come.
cdef double SURE_SHARE = 0.9, SURE_MARGIN = 0.8
# Lanes stand aside if they find more than this share of negatives labelled already.
cdef double MOST_COVERAGE = 0.2, FIRST_VISITS = 256, MOST_VISITS = 50_000
cdef double LEAST_PATIENCE = 1000  # rows, for a feed that labels negatives
cdef double MOST_ODDS = 4

# Pacing. Lessons may stray from the usual share by so many positives. Reports do come
# in waves, so they get more room than a feed of both classes, which can be mixed.
cdef double SLACK = 2, SLACK_FOR_REPORTS = 16
cdef double LEAK = 4  # times the usual share, with each row
# A file of reports is mixed with negatives at the usual share, and any surplus comes as
# a run at its end. So that share follows the last few positives.
cdef double FIRST_SHARE = 0.02, SHARE_MEMORY = 50
cdef int CHANGES_TO_TRUST = 8  # of class among labels, which then show their own share

LABELLED = [HELD_NEGATIVE, HELD_POSITIVE, NEGATIVE, POSITIVE, BLOCKED]
HELD = LABELLED[:2]
QUANTILES = (np.arange(N_LANES) + 0.5) / N_LANES


class Outcome(StrEnum):
    """What became of a label."""

    LEARNED = "learned"
    HELD = "held"  # it counts in histories now, and is learned when its turn comes
    REPEATED = "repeated"
    CORRECTED = "corrected"
    BLOCKED = "blocked"
    TOO_LATE = "too late"  # only its ID is kept, as in a model of format 2
    UNKNOWN = "unknown"  # it waits, in case its event comes

    def __repr__(self):
        return repr(self.value)


cdef object IS_LEARNED = Outcome.LEARNED, IS_HELD = Outcome.HELD


cdef inline int label_of(Status status) noexcept:
    if status == POSITIVE or status == HELD_POSITIVE:
        return 1
    return 0 if status == NEGATIVE or status == HELD_NEGATIVE else NO_LABEL


cdef double weight_of(int64_t factor, const double* facts) noexcept:
    """A report after a presumption weighs 1 + the odds that its event was given.

    To the model that is, on average, as if the presumption had not been made. It ranks
    far better than undoing that lesson, since the model has moved on.
    """
    cdef double weight = facts[<int> WEIGHT] * (facts[<int> TRACE_WIDTH] != 0)
    if factor != OUTWEIGH:
        return factor * weight
    cdef double p = erfc(-facts[<int> SCORE] * sqrt(0.5)) / 2
    return weight * (1 + min(p / max(1 - p, 1e-9), MOST_ODDS))


cdef inline bint is_presumed(int status) noexcept:
    return status == SUPPOSED or status == PRESUMED


cdef inline int part_learned(int status) noexcept:
    if status == HELD_NEGATIVE or status == HELD_POSITIVE:
        return HISTORIES
    return WHOLE & ~HISTORIES if status == SUPPOSED else WHOLE


@cython.final
cdef class DueLesson:
    """A label to learn, with its event's trace and the verdict that it was given."""


@cython.final
cdef class Timetable:
    """Gathers lessons, which the caller takes away and teaches."""

    def __init__(self, Ledger ledger not None):
        self.ledger, self.delays = ledger, Delays()
        self.lessons = np.empty((SEGMENT, 5), np.int64)
        self.early, self.known_entry, self.due = {}, -1, DueLesson()
        self.configure(None, None)
        self.follow_share()
        self.follow_delays()

    def configure(self, wait, limit):
        """`wait` is "auto", a `Span` or None, and `limit` the most that may wait."""
        self.is_auto, self.limit = wait == "auto", -1 if limit is None else limit
        is_fixed = wait is not None and not self.is_auto
        self.wait, self.wait_is_time = wait if is_fixed else (INFINITY, False)

    @property
    def n_expired(self):
        return self.so_far.n_expired

    @property
    def is_presuming(self):
        """Whether silence is what stands for a negative label in this feed."""
        return self.presumes()

    cdef bint presumes(self) noexcept:
        if not self.is_auto:
            return self.wait < INFINITY
        if self.so_far.n_visits:
            return self.so_far.coverage < MOST_COVERAGE
        return self.so_far.n_negative_labels < self.so_far.n_positive_labels

    # Events

    cpdef int advance(self, double now) except -1:
        """Move to the time of the next row, before it is scored."""
        self.so_far.now = now
        if self.wait_is_time:
            self.presume_overdue()
        return 0

    cpdef int64_t enter(self, id, double digest, double width) except -1:
        """Count the row that has been scored, as an event that waits for its label."""
        cdef int64_t entry = self.add(id, 1.0, 0, digest, width, WAITING)
        if self.so_far.n_observed == 0:  # no report could have come before
            self.so_far.delivery = Ticks(self.so_far.n_rows - 1, self.so_far.now)
        self.so_far.n_observed += 1
        self.take_early(entry, id)
        self.pass_row()
        return entry

    cdef int take_early(self, int64_t entry, id) except -1:
        if self.early and (early := self.early.pop(str(id), None)):
            # It sets the pace only if none was late, or it would pass for a delivery.
            self.take(entry, early[0], NAN, self.so_far.slowest.rows == 0)
        return 0

    def draw(self, int64_t entry, double share):
        """Let a new alert through, to stand for the others; or else it is blocked."""
        if self.ledger.status(entry) != WAITING:
            return False
        if mix(self.ledger.seed ^ mix(entry + 1)) >> 11 >= share * 2.0**53:
            self.ledger.set_status(entry, BLOCKED, -1, -1.0)
            return False
        self.ledger.set_weight(entry, 1 / share)
        return True

    def is_open(self, int64_t entry):
        """Whether the event still waits for a label, as far as its sender can tell."""
        cdef Status status = self.ledger.status(entry)
        return status < SUPPOSED or (is_presumed(status) and self.is_auto)

    def is_held(self, int64_t entry):
        return HELD_NEGATIVE <= self.ledger.status(entry) <= HELD_POSITIVE

    def plan(
        self,
        list ids,
        const double[::1] times,
        list digests,
        double width,
        Py_ssize_t start,
        tuple arrivals,
        list outcomes,
    ):
        """`advance` and `enter` for the rows from `start` on, with labels between them.

        `arrivals` has the rows before each label, and the arguments of `label`; the
        outcomes so far say which is next. It stops early at a lesson that needs the
        score of one of these rows. Returns the row that it stopped before, and how
        many of the lessons come before the last row's own.
        """
        cdef const int64_t[:] n_scored = arrivals[0], y = arrivals[2]
        cdef const double[:] at = arrivals[3]
        cdef list labelled = arrivals[1]
        cdef Py_ssize_t i = start, k = len(outcomes), n_before_last = 0
        self.first_unscored, self.needs_scores = self.ledger.stop, False
        while True:
            while k < n_scored.shape[0] and n_scored[k] <= i:
                outcomes.append(self.label(labelled[k], y[k], at[k]))
                k += 1
            if i == len(ids) or self.needs_scores:
                return i, n_before_last
            self.advance(times[i])
            if self.needs_scores:  # advancing again will do no more
                return i, n_before_last
            n_before_last = self.n_lessons
            self.enter(ids[i], digests[i], width)
            i += 1

    def plan_taught(self, const double[::1] times, const uint8_t[::1] y, entered):
        """Count rows that came with their labels.

        If they have IDs, `entered` has those, their weights, digests and width, and
        whether their labels are late.
        """
        cdef Py_ssize_t i
        cdef Status status
        if entered is not None:
            ids, weights, digests, width, is_late = entered
        for i in range(times.shape[0]):
            self.advance(times[i])
            if entered is None:
                self.so_far.n_rows += 1
            else:
                status = PROMISED if is_late else POSITIVE if y[i] else NEGATIVE
                entry = self.add(ids[i], weights[i], TAUGHT, digests[i], width, status)
                self.take_early(entry, ids[i])
            self.after_taught(y[i] != 0)

    cpdef int pass_taught(self, int y) except -1:
        """`plan_taught` for one row without an ID, after `advance`."""
        self.so_far.n_rows += 1
        return self.after_taught(y)

    cdef inline int after_taught(self, int y) except -1:
        self.count_taught(1, y)
        if not self.is_idle():
            return self.pass_row()
        cdef int lane
        cdef int64_t round = self.ledger.stop // N_LANES
        for lane in range(N_LANES if self.rounds[0] < round else 0):
            self.rounds[lane], self.arrivals[lane] = round, NAN  # nothing waits before
        return 0

    def abandon_plan(self):
        """Drop the lessons that are planned, and return the count of rows."""
        self.n_lessons = self.first_lesson = 0
        self.refresh()
        return <int64_t> self.so_far.n_rows

    def keep_promises(self, const int64_t[:] entries, y):
        """Say which of these late labels still stand, now that they are due."""
        stands = np.ones(entries.shape[0], bool)
        cdef Py_ssize_t i
        cdef Status status
        self.ledger.open()
        for i in range(entries.shape[0]):
            if entries[i] >= self.ledger.first:
                status = self.ledger.status(entries[i])
                if status == PROMISED:
                    self.ledger.set_status(
                        entries[i], POSITIVE if y[i] else NEGATIVE, -1, -1.0
                    )
                else:
                    stands[i] = False
        return stands

    cdef int64_t add(
        self, id, double weight, int flags, double digest, double width, Status status
    ) except -1:
        cdef double facts[N_FACTS]
        facts[<int> ROW], facts[<int> TIME] = self.so_far.n_rows, self.so_far.now
        facts[<int> SCORE], facts[<int> TRACE_WIDTH] = 0.0, -1.0
        facts[<int> WEIGHT], facts[<int> FLAGS] = weight, flags
        facts[<int> DIGEST], facts[<int> ROW_WIDTH] = digest, width
        cdef int64_t entry = self.ledger.add(id, facts, status)
        self.so_far.n_rows += 1
        if entry % SEGMENT == 0:
            self.expire()
        return entry

    cdef bint is_idle(self) noexcept:
        cdef int64_t* counts = self.ledger.counts
        return self.ledger.is_missing or not (
            counts[<int> WAITING] or self.n_held(0) or self.n_held(1)
        )

    cdef int pass_row(self) except -1:
        self.ledger.open()
        if self.is_auto:
            self.visit_lanes(VISITS_A_ROW)
        self.presume_overdue()
        while 0 <= self.limit < self.ledger.counts[<int> WAITING]:
            self.let_go(self.oldest_waiting())
            self.has_overflowed = True
        self.leak()
        return 0

    # Labels

    cpdef label(self, id, int y, double at):
        """Take a label, which came `at` a time or a row; NaN stands for now."""
        cdef int64_t entry = self.ledger.find(id)
        if entry >= 0:
            return self.take(entry, y, at, True)
        self.early[str(id)] = y, self.so_far.n_rows, self.so_far.now
        if len(self.early) > MOST_EARLY:  # in halves, since a dict is slow to trim
            self.early = dict(list(self.early.items())[MOST_EARLY // 2:])
        return Outcome.UNKNOWN

    cdef take(self, int64_t entry, int y, double at, bint is_timed):
        cdef Status status = self.ledger.status(entry)
        cdef int old = label_of(status)
        if y == old and (y != NO_LABEL or status == BLOCKED):
            return Outcome.REPEATED
        cdef const double* facts = self.facts_of(entry)
        if facts[<int> TRACE_WIDTH] == 0:
            return Outcome.TOO_LATE
        # In recorded history, a negative is only an event that nobody had reported.
        cdef bint is_taught = <int> facts[<int> FLAGS] & TAUGHT
        cdef bint is_first = old == NO_LABEL or (is_taught and old == 0)
        if is_first and y != NO_LABEL:
            self.count_label(facts, y, at, is_timed and not is_taught)
        if is_presumed(status) and y == 0:
            self.set_status(entry, NEGATIVE)
            if status == SUPPOSED:
                self.emit(entry, 0, 1, HISTORIES)
            return IS_LEARNED
        cdef bint is_in_turn = status == WAITING and entry == self.oldest_waiting()
        if is_presumed(status) and y == 1:
            self.emit(entry, 0, -1, part_learned(status) & ~BELIEFS)
        else:
            self.take_back(entry)
        if y == NO_LABEL:
            self.set_status(entry, BLOCKED)
            return Outcome.BLOCKED
        if not is_first or (is_in_turn and not (self.n_held(0) or self.n_held(1))):
            self.teach(entry, y, WHOLE, NEGATIVE + y)
            self.count_taught(1, y)
            return IS_LEARNED if is_first else Outcome.CORRECTED
        return self.pace(entry, y, is_presumed(status))

    def withdraw(self, double since, bint is_time):
        """Take back the labels that came at this time, or row, or later; count them."""
        column = Change.NOW if is_time else Change.ROWS_SO_FAR
        before, first_row = {}, INFINITY
        for log in self.ledger.changes_so_far():
            log = log[(log[:, column] >= since) & (log[:, Change.ROWS_SO_FAR] >= 0)]
            old, new = log[:, Change.OLD], log[:, Change.NEW]
            is_label = np.isin(new, LABELLED)
            is_label &= ~(np.isin(old, HELD) & (new - old == NEGATIVE - HELD_NEGATIVE))
            first_row = log[is_label, Change.ROWS_SO_FAR].min(initial=first_row)
            changes = log[is_label][:, [Change.ENTRY, Change.OLD]]
            for entry, status in changes.astype(int).tolist():
                before.setdefault(entry, status)
        self.delays.forget_reports_since(first_row)
        n_early = len(self.early)
        self.early = {
            id: early for id, early in self.early.items() if early[1 + is_time] < since
        }
        changed = [item for item in before.items() if self.differs(*item)]
        # First take all back, or held labels would be learned as room is made.
        was_positive = [label_of(self.ledger.status(e)) == 1 for e, _ in changed]
        for entry, _ in changed:
            self.take_back(entry)
            self.set_status(entry, WAITING)
        for (entry, status), is_outweighed in zip(changed, was_positive, strict=True):
            self.restore(entry, status, is_outweighed)
        self.so_far.excess = 0
        return len(changed) + n_early - len(self.early)

    def differs(self, int64_t entry, Status before):
        cdef Status now = self.ledger.status(entry)
        if now == GONE:
            return False
        if now == BLOCKED or before == BLOCKED:
            return now != before
        return label_of(now) != label_of(before)

    cdef int restore(self, int64_t entry, Status before, bint was_positive) except -1:
        cdef int y = label_of(before)
        if y != NO_LABEL:
            return self.teach(entry, y, WHOLE, NEGATIVE + y)
        if before == BLOCKED:
            return self.set_status(entry, BLOCKED)
        if is_presumed(before):  # a report had outweighed that lesson, not undone it
            part = part_learned(before) & ~(BELIEFS if was_positive else 0)
            return self.teach(entry, 0, part, before)
        if self.is_passed(entry):
            return self.teach(entry, 0, part_learned(SUPPOSED), SUPPOSED)
        self.so_far.oldest = min(self.so_far.oldest, entry)
        return 0

    cdef int take_back(self, int64_t entry) except -1:
        cdef Status status = self.ledger.status(entry)
        cdef int y = 0 if is_presumed(status) else label_of(status)
        if y != NO_LABEL:
            self.emit(entry, y, -1, part_learned(status))
        return 0

    cdef int count_label(
        self, const double* facts, int y, double at, bint is_timed
    ) except -1:
        cdef Counters* so_far = &self.so_far
        cdef double row = facts[<int> ROW], time = facts[<int> TIME]
        cdef double rows = so_far.n_rows - 1 - row, seconds = so_far.now - time
        so_far.slowest.rows = max(so_far.slowest.rows, rows)
        so_far.slowest.seconds = max(so_far.slowest.seconds, seconds)
        if not is_timed:
            return 0
        if y == 0:
            so_far.n_negative_labels += 1
            so_far.slow_negative = Ticks(
                max(0.9999 * so_far.slow_negative.rows, rows),
                max(0.9999 * so_far.slow_negative.seconds, seconds),
            )
            return 0
        so_far.n_positive_labels += 1
        # Of many reports at once, each was made at some point since the last delivery.
        if so_far.n_rows == so_far.delivery.rows and at != at:
            if so_far.now:
                at = so_far.now - min(so_far.gap.seconds, seconds) / 2
            else:
                at = so_far.n_rows - 1 - min(so_far.gap.rows, rows) / 2
        self.count_delivery()
        if self.delays.add(row, time, so_far.n_rows, so_far.now, at):
            self.follow_delays()
        return 0

    cdef void count_delivery(self) noexcept:
        """Follow how long a report's delivery usually comes after the one before."""
        cdef Counters* so_far = &self.so_far
        if so_far.n_rows > so_far.delivery.rows:
            so_far.gap.rows = so_far.n_rows - so_far.delivery.rows
            so_far.gap.seconds = so_far.now - so_far.delivery.seconds
            so_far.delivery = Ticks(so_far.n_rows, so_far.now)
        cdef double rate = max(1 / so_far.n_positive_labels, 0.01)
        cdef Ticks* usual = &so_far.usual_gap
        usual.rows += rate * (so_far.gap.rows - usual.rows)
        usual.seconds += rate * (so_far.gap.seconds - usual.seconds)

    # Presuming

    cdef int follow_delays(self) except -1:
        cdef bint is_new = self.lanes_by_time != self.delays.is_time
        is_new |= self.so_far.n_positive_labels <= 1
        self.lanes_by_time = self.delays.is_time
        self.sure_wait = SURE_MARGIN * self.delays.curve.quantile(SURE_SHARE)
        self.longest_wait = self.delays.curve.quantile(0.99)
        self.aims = self.delays.curve.quantiles(QUANTILES).tolist()
        if is_new:
            self.waits, self.so_far.last_tick = self.aims, NAN
        cdef int lane
        for lane in range(N_LANES):
            self.arrivals[lane] = NAN
        return 0

    cdef int visit_lanes(self, double n_visits) except -1:
        """Look at so many of the events whose wait is over, from each lane in turn."""
        cdef Counters* so_far = &self.so_far
        if so_far.n_positive_labels == 0:
            return 0
        cdef double tick = self.lanes_tick(), growth = 0
        cdef int lane, n_idle = 0
        # A wait grows more slowly than time passes, or negatives would stop coming.
        if tick > so_far.last_tick:
            growth = GROWTH * (tick - so_far.last_tick)
        if not tick <= so_far.last_tick:
            so_far.last_tick = tick
        for lane in range(N_LANES):
            self.waits[lane] = min(self.aims[lane], self.waits[lane] + growth)
        lane = so_far.next_lane
        while n_visits > 0 and n_idle < N_LANES:
            if self.arrivals[lane] != self.arrivals[lane]:
                self.find_next(lane)
            n_idle += 1
            if tick - self.arrivals[lane] > self.waits[lane]:
                self.visit(
                    self.ledger.entry_at(self.rounds[lane], lane),
                    self.waits[lane] >= self.sure_wait,
                )
                self.rounds[lane] += 1
                self.arrivals[lane] = NAN
                n_visits, n_idle = n_visits - 1, 0
                so_far.next_lane = (lane + 1) % N_LANES
            lane = (lane + 1) % N_LANES
        return 0

    cdef inline double lanes_tick(self) noexcept:
        """Between two deliveries of reports, more silence says nothing."""
        cdef Counters* so_far = &self.so_far
        cdef Ticks last = so_far.delivery, gap = so_far.usual_gap
        if self.lanes_by_time:
            return max(last.seconds, so_far.now - GAPS_AWAITED * gap.seconds)
        return max(last.rows, so_far.n_rows - GAPS_AWAITED * gap.rows) - 1

    cdef inline int find_next(self, int lane) except -1:
        cdef Ledger ledger = self.ledger
        if self.rounds[lane] * N_LANES >= ledger.stop:
            return 0
        self.rounds[lane] = max(self.rounds[lane], ledger.first // N_LANES)
        cdef int64_t entry = ledger.entry_at(self.rounds[lane], lane)
        if entry < ledger.stop:
            self.arrivals[lane] = self.facts_of(entry)[
                <int> (TIME if self.lanes_by_time else ROW)
            ]
        return 0

    cdef int visit(self, int64_t entry, bint is_sure) except -1:
        cdef Counters* so_far = &self.so_far
        cdef Status status = self.ledger.status(entry)
        if status != WAITING and (
            label_of(status) != 0 or <int> self.facts_of(entry)[<int> FLAGS] & TAUGHT
        ):
            return 0
        if so_far.n_visits == 0:
            so_far.n_visits = FIRST_VISITS
            so_far.coverage = so_far.n_negative_labels / (
                so_far.n_negative_labels + so_far.n_positive_labels
            )
        so_far.n_visits = min(so_far.n_visits + 1, MOST_VISITS)
        so_far.coverage += ((status != WAITING) - so_far.coverage) / so_far.n_visits
        if status == WAITING and so_far.coverage < MOST_COVERAGE:
            self.presume(entry, is_sure)
        return 0

    cdef int presume_overdue(self) except -1:
        """After a fixed wait; or else where the lanes stood aside, and none came."""
        cdef Counters* so_far = &self.so_far
        if self.wait == INFINITY and not (self.is_auto and so_far.n_positive_labels):
            return 0
        cdef const double* facts
        cdef double rows, seconds
        cdef int n_presumed = 0
        while self.ledger.counts[<int> WAITING] and not self.ledger.is_missing:
            self.ledger.open()
            facts = self.facts_of(self.oldest_waiting())
            rows = so_far.n_rows - 1 - facts[<int> ROW]
            seconds = so_far.now - facts[<int> TIME]
            if not self.is_auto:
                if (seconds if self.wait_is_time else rows) < self.wait:
                    break
            elif (
                n_presumed == VISITS_A_ROW
                or (seconds if self.lanes_by_time else rows) <= 2 * self.longest_wait
                or rows <= LEAST_PATIENCE
                or (
                    rows <= 2 * so_far.slow_negative.rows
                    and seconds <= 2 * so_far.slow_negative.seconds
                )
            ):
                break
            self.presume(so_far.oldest)
            n_presumed += 1
        return 0

    cdef int presume(self, int64_t entry, bint is_sure=True) except -1:
        self.so_far.n_presumed += 1
        cdef int status = PRESUMED if is_sure else SUPPOSED
        self.teach(entry, 0, part_learned(status), status)
        self.count_taught(1, 0)
        self.count_lesson(0)
        return self.release(SLACK)

    cdef bint is_passed(self, int64_t entry) except -1:
        """Whether the time to presume this event is over."""
        if not self.presumes():
            return False
        if self.is_auto:
            return entry // N_LANES < self.rounds[self.ledger.lane_of(entry)]
        cdef const double* facts = self.facts_of(entry)
        if self.wait_is_time:
            return self.so_far.now - facts[<int> TIME] >= self.wait
        return self.so_far.n_rows - 1 - facts[<int> ROW] >= self.wait

    cdef int64_t oldest_waiting(self) noexcept:
        cdef int64_t entry = max(self.so_far.oldest, self.ledger.first)
        while entry < self.ledger.stop and self.ledger.status(entry) != WAITING:
            entry += 1
        self.so_far.oldest = entry
        return entry

    # Expiring

    cdef int expire(self) except -1:
        """Let old segments go, by a time that a whole segment has confirmed."""
        cdef Ledger ledger = self.ledger
        cdef int64_t entry
        while ledger.stop - ledger.first > 2 * SEGMENT and self.is_oldest_over():
            for entry in range(ledger.first, ledger.first + SEGMENT):
                self.let_go(entry)
            ledger.expire_segment()
            row = ledger.segment_start(0)[0]
            if ledger.first % (64 * SEGMENT) == 0:
                self.delays.forget_before(2 * row - self.so_far.n_rows)
        return 0

    cdef bint is_oldest_over(self) except -1:
        cdef Ledger ledger = self.ledger
        cdef bint has_waiting = self.oldest_waiting() < ledger.first + SEGMENT
        if has_waiting and (self.wait < INFINITY or self.limit >= 0):
            return False  # those say when its events go
        if 0 <= self.limit < (ledger.stop - ledger.first - SEGMENT) // 2:
            return True
        row, time = ledger.segment_start(1)
        if self.so_far.now == 0:
            row += max(ROWS_KEPT, 2 * self.so_far.slowest.rows)
            return self.so_far.n_rows > row
        cdef double age = ledger.segment_start(-2)[1] - time
        return age > max(
            SECONDS_KEPT,
            2 * self.so_far.slowest.seconds,
            2 * self.wait if self.wait_is_time else 0,
        )

    cdef int let_go(self, int64_t entry) except -1:
        cdef Status status = self.ledger.status(entry)
        cdef bint may_presume = self.is_auto or self.wait < INFINITY
        if status == WAITING:
            self.so_far.n_expired += 1
            if may_presume:
                self.presume(entry)
            else:
                self.set_status(entry, GONE)
        elif status == HELD_NEGATIVE or status == HELD_POSITIVE:
            # Alone, positives would teach that all rows are their like.
            if may_presume or self.so_far.n_negative_labels:
                y = label_of(status)
                self.teach(entry, y, BELIEFS | COUNTS, NEGATIVE + y)
        return 0

    # Pacing

    cdef inline int64_t n_held(self, int y) noexcept:
        return self.ledger.counts[<int> HELD_NEGATIVE + y]

    cdef void follow_share(self) noexcept:
        """Never during a run of one class, which must not set its own measure."""
        cdef Counters* so_far = &self.so_far
        if so_far.n_positive_lessons > 2 * SHARE_MEMORY:
            so_far.n_lessons *= SHARE_MEMORY / so_far.n_positive_lessons
            so_far.n_positive_lessons = SHARE_MEMORY
        so_far.share = (so_far.n_positive_lessons + 1) / (
            so_far.n_lessons + 1 / FIRST_SHARE
        )
        so_far.slack = SLACK_FOR_REPORTS if self.presumes() else SLACK

    cdef inline bint has_room_for(self, int y) noexcept:
        cdef double excess = self.so_far.excess
        return excess < self.so_far.slack if y else -excess < SLACK

    cdef bint is_too_soon(self, int64_t entry) except -1:
        """Under a fixed wait, positives wait as long, or all that is new looks bad."""
        cdef Counters* so_far = &self.so_far
        return (
            self.wait < INFINITY
            and so_far.n_positive_labels > SLACK
            and so_far.n_negative_labels
            <= max(so_far.n_positive_labels, MOST_COVERAGE * so_far.n_presumed)
            and not self.is_passed(entry)
        )

    cdef pace(self, int64_t entry, int y, bint was_presumed):
        """Learn a first label that overtakes older events, or else hold it."""
        cdef Counters* so_far = &self.so_far
        self.count_taught(not was_presumed, y)
        so_far.n_changes += y != so_far.last_label
        if y != so_far.last_label and so_far.n_changes >= CHANGES_TO_TRUST:
            self.follow_share()
        so_far.last_label = y
        if y and self.is_auto and self.so_far.excess > 0:
            self.set_status(entry, BLOCKED)  # for now, or a lane might presume it
            self.visit_lanes(min(self.so_far.excess, 2) / self.so_far.share)
        if self.has_room_for(y) and not (y and self.is_too_soon(entry)):
            self.teach(entry, y, WHOLE, NEGATIVE + y, was_presumed)
            self.count_lesson(y)
            self.release(0)
            return IS_LEARNED
        self.teach(entry, y, HISTORIES, HELD_NEGATIVE + y)
        if self.n_held(y) == 1 or entry < self.so_far.oldest_held[y]:
            self.so_far.oldest_held[y] = entry
        return IS_HELD

    cdef int leak(self) except -1:
        """As rows pass, the rate of positives may really have changed."""
        cdef Counters* so_far = &self.so_far
        so_far.n_changes = 0
        self.follow_share()
        cdef double step = LEAK * self.so_far.share
        if so_far.excess > 0:
            # But not while there are no negatives to learn.
            n_negatives = so_far.n_negative_labels + so_far.n_presumed
            step *= min(n_negatives / (so_far.n_observed + 1), 1)
        so_far.excess -= min(max(so_far.excess, -step), step)
        return self.release(SLACK)

    cdef int release(self, double lead) except -1:
        """Learn held labels, the oldest first; negatives may gain such a `lead`."""
        cdef int y
        cdef int64_t entry
        while True:
            y = (
                self.n_held(1) > 0
                and self.has_room_for(1)
                and not self.is_too_soon(self.oldest_held(1))
            )
            if not (y or (self.n_held(0) and -self.so_far.excess < lead)):
                return 0
            entry = self.oldest_held(y)
            self.teach(
                entry,
                y,
                BELIEFS | COUNTS,
                NEGATIVE + y,
                y and self.is_auto and self.is_passed(entry),
            )
            self.count_lesson(y)

    cdef int64_t oldest_held(self, int y) noexcept:
        cdef Ledger ledger = self.ledger
        cdef int64_t entry = max(self.so_far.oldest_held[y], ledger.first)
        while entry < ledger.stop - 1 and ledger.status(entry) != HELD_NEGATIVE + y:
            entry += 1
        self.so_far.oldest_held[y] = entry
        return entry

    cdef void count_lesson(self, int y) noexcept:
        cdef Counters* so_far = &self.so_far
        so_far.excess = max(so_far.excess + y - so_far.share, -SLACK)

    cpdef void count_taught(self, double n_rows, double n_positives) noexcept:
        cdef Counters* so_far = &self.so_far
        so_far.n_lessons += n_rows
        so_far.n_positive_lessons += n_positives

    # Shared steps

    cdef const double* facts_of(self, int64_t entry) except NULL:
        if entry != self.known_entry:
            self.known_entry = -1
            self.ledger.read_facts(entry, self.known)
            self.known_entry = entry
        return self.known

    cdef inline int set_status(self, int64_t entry, int status) except -1:
        return self.ledger.set_status(
            entry, <Status> status, <int64_t> self.so_far.n_rows, self.so_far.now
        )

    cdef int teach(
        self, int64_t entry, int y, int part, int status, bint outweighs=False
    ) except -1:
        self.set_status(entry, status)
        return self.emit(entry, y, OUTWEIGH if outweighs else 1, part)

    # The lessons

    cdef int emit(self, int64_t entry, int y, int factor, int part) except -1:
        cdef Py_ssize_t place = self.first_lesson + self.n_lessons
        if place == self.lessons.shape[0]:
            self.lessons = np.resize(self.lessons, (2 * place, 5))
        cdef int64_t* lesson = &self.lessons[place, 0]
        lesson[0], lesson[1], lesson[2], lesson[3] = entry, y, factor, part
        lesson[4] = <int64_t> self.so_far.n_rows
        self.n_lessons += 1
        self.needs_scores |= factor == OUTWEIGH and entry >= self.first_unscored
        return 0

    cpdef DueLesson next_lesson(self):
        """Take a lesson away, or None if it is void. The next call overwrites it."""
        cdef DueLesson due = self.due
        cdef const int64_t* lesson = &self.lessons[self.first_lesson, 0]
        cdef double facts[N_FACTS]
        due.entry, due.y, due.part = lesson[0], lesson[1], lesson[3]
        self.ledger.read_facts(due.entry, facts)
        due.weight, due.row = weight_of(lesson[2], facts), <int64_t> facts[<int> ROW]
        due.score, due.alert = facts[<int> SCORE], <int> facts[<int> FLAGS] & ALERT != 0
        self.drop_lessons(1)
        if due.weight == 0:
            return None
        due.trace = self.ledger.trace_of(due.entry, <int64_t> facts[<int> TRACE_WIDTH])
        return due

    def take_lessons(self, Py_ssize_t most):
        """Take lessons away: their rows of `lessons`, weights, facts and traces."""
        cdef Py_ssize_t i, n = min(most, self.n_lessons)
        lessons = np.array(self.lessons[self.first_lesson:self.first_lesson + n])
        facts, traces = self.ledger.gather(lessons[:, 0])
        weights = np.empty(n)
        cdef double[::1] out = weights
        cdef const double[:, ::1] about = facts
        for i in range(n):
            out[i] = weight_of(self.lessons[self.first_lesson + i, 2], &about[i, 0])
        self.drop_lessons(n)
        if weights.all():
            return lessons, weights, facts, traces
        return tuple([part[weights != 0] for part in (lessons, weights, facts, traces)])

    cdef int drop_lessons(self, Py_ssize_t n) except -1:
        self.n_lessons -= n
        self.first_lesson = self.first_lesson + n if self.n_lessons else 0
        if self.n_lessons == 0 and self.lessons.shape[0] > 16 * SEGMENT:
            self.lessons = np.empty((SEGMENT, 5), np.int64)
        return 0

    # Saving and merging

    def adopt(self, list ids, const double[:, ::1] facts, traces, statuses):
        """Enter events that another ledger kept, in order of their rows."""
        cdef Py_ssize_t i
        for i in range(facts.shape[0]):
            entry = self.ledger.add(ids[i], &facts[i, 0], <Status> <int> statuses[i])
            trace = np.ascontiguousarray(traces[i], np.float64)
            self.ledger.complete(entry, trace, facts[i, <int> SCORE], 0)
        self.ledger.make_room()

    def restart(self, Ledger ledger not None, double n_rows, double now):
        """Go on with another ledger, at another point of a stream."""
        self.ledger, self.known_entry = ledger, -1
        self.so_far.n_rows, self.so_far.now = n_rows, now
        self.so_far.oldest = self.so_far.oldest_held[0] = self.so_far.oldest_held[1] = 0
        self.rounds = [0 for _ in range(N_LANES)]
        self.delays.forget_reports_since(0)
        self.follow_delays()

    def refresh(self):
        """Read the ledger anew, now that it has been changed from outside."""
        self.known_entry = -1
        self.follow_delays()

    def get_state(self):
        return {
            "counters": self.so_far,
            "rounds": np.array(self.rounds, np.int64),
            "waits": np.array(self.waits),
            "delays": self.delays.get_state(),
            # As one text, which is far quicker to save than a list.
            "early": np.frombuffer(json.dumps(self.early).encode(), np.uint8),
        }

    def set_state(self, state):
        self.so_far = state["counters"]
        self.rounds = read_array(state, "rounds", (N_LANES,), np.int64).tolist()
        if min(self.rounds) < 0 or read_count(self.so_far, "next_lane") >= N_LANES:
            raise ValueError("The timetable's lanes are impossible.")
        self.delays = Delays.from_state(state["delays"])
        self.follow_delays()
        self.waits = read_array(state, "waits", (N_LANES,)).tolist()
        self.so_far = state["counters"]
        self.early = {
            id: (min(max(y, NO_LABEL), 1), row, time)
            for id, (y, row, time) in json.loads(state["early"].tobytes()).items()
        }
