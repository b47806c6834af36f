"""The loss functions. All run in float32 and ignore padded frames."""

import torch
from torch import Tensor
from torch.nn import functional

SAME_LABELS = 1e-4  # mixed labels that should be equal differ by rounding errors
STEADY_FRAMES = 9
QUIET_SHARE, QUIET_WEIGHT = 0.2, 0.5


def masked_mean(values: Tensor, valid: Tensor) -> Tensor:
    """The mean of [clip, frame] values where `valid` is 1."""
    return (values * valid).sum() / valid.sum().clamp(min=1)


def cross_entropy(scores: Tensor, targets: Tensor) -> Tensor:
    """Returns the binary cross-entropy, averaged over classes.

    Unlike torch's own, it lets NaN through, for the training loop to report.
    """
    present, absent = torch.log(scores + 1e-12), torch.log((1 - scores).clamp(min=0) + 1e-12)
    return -(targets * present + (1 - targets) * absent).mean(-1)


def localised_tag_loss(scores: Tensor, tags: Tensor, valid: Tensor, rise: Tensor) -> Tensor:
    """Returns the loss for classes that have only tags. `rise` is how far each frame stands above its background.

    A flickering score would explain a tag as well as a steady one, so scores are smoothed before they are pooled.
    An event could also spread over the quiet around it, so each clip's quietest frames are drawn towards 0.
    """
    steady = functional.avg_pool1d(scores.mT, STEADY_FRAMES, 1, STEADY_FRAMES // 2, count_include_pad=False).mT
    weights = steady.clamp(min=1e-7) * valid[..., None]
    in_clips = (steady * weights).sum(1) / weights.sum(1).clamp(min=1e-12)
    quiet = (rise <= rise.quantile(QUIET_SHARE, 1, keepdim=True)) * valid
    return cross_entropy(in_clips, tags).mean() + QUIET_WEIGHT * masked_mean(scores.mean(-1), quiet)


def gaussian_kl(means: Tensor, log_variances: Tensor, prior_means: Tensor) -> Tensor:
    """Returns the KL divergence from a diagonal Gaussian to a prior of unit variance, for each dimension."""
    return ((means - prior_means).square() + log_variances.exp() - log_variances - 1) / 2


def temporal_contrastive(
    states: Tensor, labels: Tensor, valid: Tensor, lag: int, alphas: tuple[float, float]
) -> Tensor:
    """Returns the TCL: Kothinti and Elhilali's equation 10, with means over frames and dimensions in place of sums.

    It rewards a change of state across `lag` frames where the labels change, and penalises one where they do not.
    """
    states = states.float()
    label_change = (labels[:, lag:] - labels[:, :-lag]).abs().sum(-1)
    state_change = (states[:, lag:] - states[:, :-lag]).abs().mean(-1)
    weight = torch.where(label_change > SAME_LABELS, -alphas[0] * label_change, alphas[1])
    return masked_mean(weight * state_change, valid[:, lag:] * valid[:, :-lag])
