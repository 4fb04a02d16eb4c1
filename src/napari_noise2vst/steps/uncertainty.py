"""Each pixel's expected error, from the network's predicted variance."""

from torch import Tensor

# In noise variances. With less unseen, real images have under 88% of their errors within twice
# the uncertainty.
_UNSEEN, _UNSEEN_IN_A_SERIES, _SURELY_SOMETHING = 0.0265, 0.0223, 0.0006


def with_unseen_detail(variance: Tensor, is_in_a_series: bool) -> Tensor:
    """Real specimens have texture too faint to be seen, except where there is surely nothing."""
    unseen = _UNSEEN_IN_A_SERIES if is_in_a_series else _UNSEEN
    return variance.maximum((variance / _SURELY_SOMETHING).pow_(3).clamp_(max=1).mul_(unseen))
