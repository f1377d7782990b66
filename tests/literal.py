"""The reference's recipe for a commit: the oracle of the differential test, and the benchmark's baseline."""

from types import SimpleNamespace

from memhtml.git import ReferencePlumbing, literal, make_plumbing

METHODS = [name for name in vars(ReferencePlumbing) if not name.startswith("_")]


def reference_only(root):
    """A factory of objects that have the reference's methods and nothing else."""

    def factory(index_file):
        real = make_plumbing(root, index_file)
        return SimpleNamespace(**{name: getattr(real, name) for name in METHODS})

    return factory


def literal_recipe(root):
    return literal(reference_only(root))
