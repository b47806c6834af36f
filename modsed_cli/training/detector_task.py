"""One training step of a detector, under any recipe."""

import copy
import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from modsed_cli.config.architecture import Architecture
from modsed_cli.config.project import LABELLED
from modsed_cli.config.recipes import RECIPES
from modsed_cli.config.settings import Finetune
from modsed_cli.core.errors import ModsedError
from modsed_cli.data.clips import Batch
from modsed_cli.data.corpus import Splits
from modsed_cli.models.detector import Detector
from modsed_cli.models.heads import Prediction
from modsed_cli.runtime.runtime import Runtime
from modsed_cli.storage.checkpoints import prefixed, under
from modsed_cli.training.augmentation import augmented
from modsed_cli.training.configuration import for_classes, loss_names
from modsed_cli.training.job import JobOptions
from modsed_cli.training.loss_terms import LOSSES, Step
from modsed_cli.training.optimizers import OPTIMIZERS
from modsed_cli.training.samplers import SAMPLERS
from modsed_cli.training.schedules import GROWTH, SCHEDULES, total_steps
from modsed_cli.training.task import Task, Validation, step_scalars
from modsed_cli.training.teachers import TEACHERS, has_few_examples
from modsed_cli.training.validation import Validator

AMPLE_VALIDATION = 400  # with fewer events, chance moves a score more, and earlier weights need a wider lead


class DetectorTask(Task):
    """The task that trains a detector, built from the parts that a `Recipe` names."""

    def __init__(
        self,
        student: Detector,
        architecture: Architecture,
        settings: Finetune,
        splits: Splits,
        validator: Validator,
        options: JobOptions,
        growth: float = GROWTH,
    ) -> None:
        super().__init__()
        settings = for_classes(settings, len(architecture.classes))
        self.student, self.settings, self.validator, self.runtime = student, settings, validator, options.runtime
        self.classes, self.reader, self.recipe = architecture.classes, validator.reader, RECIPES[settings.recipe]
        self.sampler = SAMPLERS[self.recipe.sampler](
            self.reader, splits, self.classes, type(student.head), settings, options.distributed
        )
        self.teaching = TEACHERS[self.recipe.teacher]
        has_teacher = self.teaching.needs_teacher(splits.roles)
        self.teacher = copy.deepcopy(student).requires_grad_(False) if has_teacher else None
        self.common = [True] * len(self.classes)  # whether the unlabelled audio holds enough of each class to teach it
        self.losses = {
            name: partial(LOSSES[name], **architecture.settings_of(LOSSES.kind, name)) for name in loss_names(settings)
        }

        annotations = [each.annotation for each in splits.of(*LABELLED, "reviewed")]
        self.few = has_few_examples(annotations)
        timed = {event.label for each in annotations for event in each.events}
        only_tagged = any(tag not in timed for each in annotations for tag in each.tags or ())
        self.localises_tags = self.recipe.localises_tags and only_tagged
        self.steps = total_steps(settings, annotations, len(self.classes), self.sampler.steps_per_epoch, growth)
        self.validate_every = -(-self.steps // settings.validations)
        # The bonus is in units of F1, and would outweigh the squared error that soft labels are validated by.
        if not (validator.timed and validator.soft):
            chance = math.sqrt(max(AMPLE_VALIDATION / max(validator.examples(), 1), 1))
            self.lateness_bonus = chance * self.recipe.lateness_bonus
        # A plug-in's code may wait for the device, which a CUDA graph does not allow.
        self.capturable = self.sampler.FIXED_SHAPES and not architecture.plugins

    def batch(self, step: int, validation_scores: Sequence[float]) -> Batch:
        """Returns the step's clips and scalars. Each further member has its own, under its number."""
        # Background needs no teacher, so it need not wait for one.
        unlabelled = step >= self.teaching.start * self.steps or not any(self.common)
        rates = SCHEDULES[self.recipe.schedule](step, self.steps, self.settings, self.teacher is not None)
        scalars = step_scalars(step, rates.learning_rate, self.settings.ema, consistency=rates.consistency)
        batch = self.sampler.draw(step, unlabelled) | scalars
        for number in range(1, len(self.student.members)):
            batch |= prefixed(str(number), self.sampler.draw(step + number * self.steps, unlabelled) | scalars)
        return batch

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Returns the `loss` and each of its terms, as means over the members."""
        each = [self._losses(number, under(str(number), batch) or batch) for number in range(len(self.student.members))]
        names = dict.fromkeys(name for own in each for name in own)
        return {name: torch.stack([own[name] for own in each if name in own]).mean() for name in names}

    def _losses(self, member: int, batch: Batch) -> dict[str, Tensor]:
        """Returns one network's `loss` and its terms: strong, soft, weak, tcl, and consistency or model_labels."""
        student, teacher = self.student.members[member], self.teacher.members[member] if self.teacher else None
        batch = self.sampler.fill(batch)
        rows = {role: rows for role, rows in self.sampler.rows.items() if rows.start < len(batch["mels"])}
        if self.teacher and "unlabeled" in rows:
            with self.runtime.autocast():
                batch = batch | self.teaching.label(
                    batch, rows["unlabeled"], self.teacher, self.student, self.common, self.few
                )
        if self.student.fusion:  # only the teacher's labels needed them
            del batch["embeddings"]
        batch = augmented(batch, self.recipe.augmentations, self.settings)

        prediction = self._predict(student, batch)
        run_teacher = partial(torch.no_grad()(self._predict), teacher, batch) if teacher else None
        step = Step(batch, rows, prediction, run_teacher, student.head, self.settings, self.localises_tags)
        terms = {name: term for name, loss in self.losses.items() if (term := loss(step)) is not None}
        if wrong := [name for name, term in terms.items() if not isinstance(term, Tensor) or term.ndim]:
            raise ModsedError(f"The loss term '{wrong[0]}' must return a tensor with no axes, such as a mean, or None.")

        # Every parameter needs a gradient, even one of an output that no term uses.
        unused = torch.stack([each[0, 0, 0] for each in (prediction.attention, *prediction.logits)]).sum()
        return {"loss": torch.stack(list(terms.values())).sum() + 0 * unused, **terms}

    def _predict(self, network: Detector, batch: Batch) -> Prediction:
        view = augmented(batch, self.recipe.views, self.settings)
        with self.runtime.autocast():
            return network(view["mels"], view.get("embeddings"))

    def optimizers(self, runtime: Runtime, capturable: bool) -> list[torch.optim.Optimizer]:
        return OPTIMIZERS[self.recipe.optimizer](self.student, self.settings.tune_rate, runtime, capturable)

    def averaged(self) -> tuple[nn.Module, nn.Module] | None:
        return (self.teacher, self.student) if self.teacher else None

    def validate(self, step: int) -> Validation:
        """Returns the validation of the better of student and teacher. Without validation data, that is the student."""
        networks = {"student": self.student}
        if self.teacher and self.teaching.may_be_kept:
            networks["teacher"] = self.teacher
        results = {name: self.validator.figures(network) for name, network in networks.items()}
        winner = max(results, key=lambda name: sum(results[name].values()))
        figures = {f"{name}_{figure}": value for name in results for figure, value in results[name].items()}
        return Validation(sum(results[winner].values()), figures, networks[winner])
