"""The rule for large folders in closed form, against which the store is checked."""

from memhtml._core.planning import folders


def folder_of_nth(home, earlier):
    """Where a record goes if ``home`` was given ``earlier`` records and nothing else."""
    return (
        home
        if earlier < folders.LARGE
        else folders.subfolder(home, (earlier - folders.LARGE) // folders.FULL)
    )
