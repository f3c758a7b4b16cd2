"""A conformance test for users' policies."""

from koil._conformance import check_in_learner, check_parameters
from koil._core.policy import CompiledPolicy
from koil._plugins import make_policy


def check_policy(policy: CompiledPolicy | str) -> None:
    """Test that a policy keeps the contract that learners rely on.

    It must survive `clone`; give valid answers at budgets from 1 up, on duplicate rows
    and on dense and sparse ones; draw random numbers from `view.rng` alone; and keep
    all its state through a pickle in mid-stream.

    Parameters
    ----------
    policy : Policy or str
        An instance, which is left unchanged, or a registered name.

    Raises
    ------
    AssertionError
        Naming the first rule that the policy breaks.
    """
    instance = make_policy(policy)
    check_parameters(instance)
    for budget in (1, 2, 10):
        check_in_learner(instance, policy=instance, budget=budget)
