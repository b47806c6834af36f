"""The names that a plug-in imports: the registries, and the types needed to write a part. See docs/plugins.md."""

from importlib import import_module

# Each name's module is imported when the name is first used, so that a label format or a metric needs no torch.
_NAMES = {
    "annotations.events": ("Annotation", "Event"),
    "annotations.formats": ("LABEL_FORMATS", "LabelFormat"),
    "annotations.label_file": ("AnnotationBuilder", "LabelFile"),
    "config.architecture": ("MODELS", "Architecture", "ModelSpec"),
    "metrics.base": ("METRICS", "Evidence", "Metric", "Statistic"),
    "models.branches": ("BRANCHES", "Branch", "BranchOutput"),
    "models.front": ("Inputs",),
    "models.heads": ("HEADS", "Head", "Prediction"),
    "training.loss_terms": ("LOSSES", "Step"),
}
__all__ = [name for names in _NAMES.values() for name in names]


def __getattr__(name: str) -> object:
    for module, names in _NAMES.items():
        if name in names:
            return getattr(import_module(f"modsed_cli.{module}"), name)
    raise AttributeError(f"module 'modsed_cli.plugins' has no attribute '{name}'")
