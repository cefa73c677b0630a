"""The error of a network that has stopped holding numbers."""


def diverged(agent: str, steps: int) -> FloatingPointError:
    return FloatingPointError(
        f"{agent}'s loss became NaN or infinite within {steps:,} steps. Lower its learning rate, "
        "and check that rewards and observations are finite and of moderate size."
    )
